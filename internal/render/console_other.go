//go:build !windows

package render

import "github.com/charmbracelet/x/term"

func enableEscapes(term.File) bool { return true }
