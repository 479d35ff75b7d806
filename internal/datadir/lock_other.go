//go:build !unix

package datadir

import (
	"errors"
	"os"
)

func lock(*os.File) error { return errors.New("the server and the agent need Linux") }
