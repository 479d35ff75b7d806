package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// countValue is a flag that takes a whole number from zero up. It is nil when not given.
type countValue struct{ count *int }

func (v *countValue) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return errors.New("give a whole number from 0 up")
	}
	v.count = &n
	return nil
}

func (v *countValue) String() string {
	if v.count == nil {
		return ""
	}
	return strconv.Itoa(*v.count)
}

func (*countValue) Type() string { return "N" }

// timeValue is a flag that takes a positive duration.
type timeValue struct {
	limit time.Duration
	given bool
}

func (v *timeValue) Set(text string) error {
	limit, err := time.ParseDuration(text)
	if err != nil || limit <= 0 {
		return errors.New("give a time above zero with its unit, such as 500ms, 30s or 2m")
	}
	*v = timeValue{limit, true}
	return nil
}

func (v *timeValue) String() string { return v.limit.String() }

func (*timeValue) Type() string { return "TIME" }

// memoryValue is a flag that takes "assigned" or "used".
type memoryValue struct{ used bool }

func (v *memoryValue) Set(text string) error {
	if v.used = strings.EqualFold(text, "used"); !strings.EqualFold(text, v.String()) {
		return errors.New("give assigned or used")
	}
	return nil
}

func (v *memoryValue) String() string {
	if v.used {
		return "used"
	}
	return "assigned"
}

func (*memoryValue) Type() string { return "HOW" }
