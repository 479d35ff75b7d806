package task

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Bounds on what runs leave on a node.
const (
	// LogsKept is the room for all logs. The oldest give way.
	LogsKept = 2 << 30
	// FoldersKept is how long a run's folder stays after its last task, for reading and resuming.
	FoldersKept = 14 * 24 * time.Hour
)

// WorkFolder makes the folder in which the tasks of a run start on an agent, and marks the run as in use.
func (m *Machine) WorkFolder(run string) (string, error) {
	folder, now := filepath.Join(m.Runs, run, "work"), time.Now()
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	return folder, os.Chtimes(filepath.Dir(folder), now, now)
}

// Sweep removes the folders of runs long past, and the oldest logs that do not fit in a budget.
func (m *Machine) Sweep(now time.Time, budget int64, busy func(run string) bool) error {
	runs, err := os.ReadDir(m.Runs)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	type log struct {
		fs.FileInfo
		run string
	}
	var logs []log
	for _, run := range runs {
		if info, failure := run.Info(); failure == nil && now.Sub(info.ModTime()) > FoldersKept && !busy(run.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(m.Runs, run.Name())))
			continue
		}
		files, _ := os.ReadDir(m.LogFolder(run.Name())) // a run that wrote nothing has none
		for _, file := range files {
			if info, failure := file.Info(); failure == nil {
				logs = append(logs, log{info, run.Name()})
			}
		}
	}
	slices.SortFunc(logs, func(a, b log) int { return b.ModTime().Compare(a.ModTime()) })
	const block = 4096 // the least that a file takes
	for _, l := range logs {
		if budget -= max(l.Size(), block); budget < 0 {
			err = errors.Join(err, os.Remove(filepath.Join(m.LogFolder(l.run), l.Name())))
		}
	}
	return err
}
