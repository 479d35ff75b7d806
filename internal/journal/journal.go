// Package journal keeps records in a file that only grows, one line of JSON each.
package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"
)

// Version is that of the format, as the header gives it.
const Version = 1

// header is the first line.
var header = fmt.Sprintf(`{"version":%d}`+"\n", Version)

// Journal is an open file of records. Sync may run beside Append; nothing else may overlap.
type Journal[T any] struct{ file *os.File }

// Open reads a journal, or makes one. A last line that a crash cut short is dropped.
func Open[T any](path string) (*Journal[T], []T, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, nil, err
	}
	records, whole, err := read[T](file)
	if err == nil {
		err = file.Truncate(whole)
	}
	if err == nil && whole == 0 {
		_, err = file.WriteString(header)
		err = errors.Join(err, syncFolder(path))
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return &Journal[T]{file}, records, nil
}

// read also returns the length of the lines that are whole.
func read[T any](r io.Reader) (records []T, whole int64, err error) {
	lines := bufio.NewReader(r)
	for number := 1; ; number++ {
		line, err := lines.ReadBytes('\n')
		switch {
		// After a power cut, what had not been synced may read as zeros.
		case errors.Is(err, io.EOF) || bytes.IndexByte(line, 0) >= 0:
			return records, whole, nil
		case err != nil:
			return nil, 0, err
		case number == 1 && string(line) != header:
			return nil, 0, fmt.Errorf("it starts with %.40q, so it is damaged or from a newer Ballast", line)
		case number > 1:
			var record T
			if err := json.Unmarshal(line, &record); err != nil {
				return nil, 0, fmt.Errorf("line %d is damaged: %w", number, err)
			}
			records = append(records, record)
		}
		whole += int64(len(line))
	}
}

func encode[T any](into *bytes.Buffer, records []T) error {
	encoder := json.NewEncoder(into)
	for i := range records {
		if err := encoder.Encode(&records[i]); err != nil {
			return err
		}
	}
	return nil
}

// Append writes records in one call. They outlive this process at once, and the machine after Sync.
func (j *Journal[T]) Append(records ...T) error {
	var lines bytes.Buffer
	if err := encode(&lines, records); err != nil || len(records) == 0 {
		return err
	}
	_, err := j.file.Write(lines.Bytes())
	return err
}

// Sync waits until what has been appended is on disk.
func (j *Journal[T]) Sync() error { return j.file.Sync() }

// Replace swaps all the records for others, in one step that is on disk when it returns.
func (j *Journal[T]) Replace(records []T) error {
	path, lines := j.file.Name(), bytes.NewBufferString(header)
	if err := encode(lines, records); err != nil {
		return err
	}
	if err := atomic.WriteFile(path, lines); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	replaced := j.file
	j.file = file
	return errors.Join(replaced.Close(), syncFolder(path))
}

// Close closes the file.
func (j *Journal[T]) Close() error { return j.file.Close() }

func syncFolder(path string) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	_ = folder.Sync() // some file systems cannot, and need not
	return folder.Close()
}
