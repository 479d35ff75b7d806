package task

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ballast/ballast/dispatch"
	"github.com/ballast/ballast/internal/sleep"
)

// Archive is a folder with one for each run, which holds its logs.
type Archive string

// LogFolder is where the logs of a run are.
func (a Archive) LogFolder(run string) string { return filepath.Join(string(a), run, "logs") }

// LogPath is where an attempt's output is, if it has written any.
func (a Archive) LogPath(id dispatch.AttemptID) string {
	return filepath.Join(a.LogFolder(id.Run), logName(id))
}

// Bounds on what runs leave on a node.
const (
	// logsKept is the room for all logs. The oldest give way.
	logsKept = 2 << 30
	// foldersKept is how long a run's folder stays after its last task, for reading and resuming.
	foldersKept = 14 * 24 * time.Hour
)

// markPath is an empty file whose time is that of the run's last use. A data folder may have had a
// "runs" of its owner's in it, so a folder without this file is never swept.
func (a Archive) markPath(run string) string { return filepath.Join(string(a), run, ".ballast-run") }

// Use makes the folder of a run, and marks it as in use now.
func (a Archive) Use(run string) error {
	if err := os.MkdirAll(filepath.Dir(a.markPath(run)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(a.markPath(run), nil, 0o600)
}

// WorkFolder makes the folder in which the tasks of a run start on an agent, and marks the run as in use.
func (a Archive) WorkFolder(run string) (string, error) {
	folder := filepath.Join(string(a), run, "work")
	return folder, cmp.Or(a.Use(run), os.MkdirAll(folder, 0o700))
}

// KeepSwept holds the archive within its bounds until the context ends.
func (a Archive) KeepSwept(ctx context.Context, busy func(run string) bool, log *slog.Logger) {
	for ctx.Err() == nil {
		if err := a.sweep(time.Now(), logsKept, busy); err != nil {
			log.Warn("old logs and folders of runs could not be removed", "cause", err)
		}
		sleep.For(ctx, time.Minute)
	}
}

// sweep removes the folders of runs long past, and the oldest logs that do not fit in a budget.
func (a Archive) sweep(now time.Time, budget int64, busy func(run string) bool) error {
	runs, err := os.ReadDir(string(a))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	type log struct {
		fs.FileInfo
		run string
	}
	var logs []log
	for _, run := range runs {
		mark, failure := os.Stat(a.markPath(run.Name()))
		if failure != nil {
			continue
		}
		if now.Sub(mark.ModTime()) > foldersKept && !busy(run.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(string(a), run.Name())))
			continue
		}
		files, _ := os.ReadDir(a.LogFolder(run.Name())) // a run that wrote nothing has none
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
			err = errors.Join(err, os.Remove(filepath.Join(a.LogFolder(l.run), l.Name())))
		}
	}
	return err
}
