package render

import (
	"github.com/charmbracelet/x/term"
	"golang.org/x/sys/windows"
)

// enableEscapes reports whether a terminal acts on escape sequences. The classic console prints
// them as text until it is asked not to.
func enableEscapes(terminal term.File) bool {
	var mode uint32
	console := windows.Handle(terminal.Fd())
	return windows.GetConsoleMode(console, &mode) == nil &&
		windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
