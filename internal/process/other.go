//go:build !linux

package process

import (
	"errors"
	"time"
)

func startKeeper() (*keeper, error) { return nil, errors.New("running commands needs Linux") }

// Conceal has no commands to hide anything from here.
func Conceal() {}

func leaseClock(time.Time) time.Duration { return 0 }

func killSession(int) {}
