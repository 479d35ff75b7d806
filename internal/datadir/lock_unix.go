//go:build unix

package datadir

import (
	"errors"
	"os"
	"syscall"
)

func lock(folder *os.File) error {
	err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errors.New("another Ballast is using this folder")
	}
	return err
}
