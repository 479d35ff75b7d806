package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/xuri/excelize/v2"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"ballast": main})
}

// TestScripts runs the scripts in testdata against the real command.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "field": field, "mode": mode, "workbook": workbook,
		},
	})
}

// exits CODE ARG... runs ballast and checks its exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec("ballast", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// field FILE PATH VALUE... checks a JSON file. A path such as steps.0.wave may end in len for a
// length, and the value of what is not there is "absent".
func field(ts *testscript.TestScript, _ bool, args []string) {
	var document any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &document))
	for pair := range slices.Chunk(args[1:], 2) {
		if got := lookUp(document, strings.Split(pair[0], ".")); got != pair[1] {
			ts.Fatalf("%s is %s, want %s", pair[0], got, pair[1])
		}
	}
}

func lookUp(value any, path []string) string {
	if len(path) == 0 {
		return fmt.Sprint(value)
	}
	switch v := value.(type) {
	case map[string]any:
		if member, ok := v[path[0]]; ok {
			return lookUp(member, path[1:])
		}
	case []any:
		if path[0] == "len" {
			return strconv.Itoa(len(v))
		}
		if i, err := strconv.Atoi(path[0]); err == nil && i < len(v) {
			return lookUp(v[i], path[1:])
		}
	}
	return "absent"
}

// mode FILE MODE checks a file's type and permissions, such as -rw-r-----.
func mode(ts *testscript.TestScript, _ bool, args []string) {
	info, err := os.Lstat(ts.MkAbs(args[0]))
	ts.Check(err)
	if got := info.Mode().String(); !strings.HasPrefix(got, args[1]) {
		ts.Fatalf("mode %s, want %s", got, args[1])
	}
}

// workbook FILE CSV... saves CSV files as the sheets of a workbook.
func workbook(ts *testscript.TestScript, _ bool, args []string) {
	file := excelize.NewFile()
	for _, name := range args[1:] {
		sheet := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(name), "RVTools_tab"), ".csv")
		_, err := file.NewSheet(sheet)
		ts.Check(err)
		for i, line := range strings.Split(ts.ReadFile(name), "\n") {
			ts.Check(file.SetSheetRow(sheet, fmt.Sprint("A", i+1), new(strings.Split(line, ","))))
		}
	}
	ts.Check(file.SaveAs(ts.MkAbs(args[0])))
}
