package journal

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestACrashAtAnyByteKeepsTheWholeRecords(t *testing.T) {
	full := header + "\"one\"\n\"two\"\n"
	for cut := range len(full) + 1 {
		path := filepath.Join(t.TempDir(), "journal")
		if err := os.WriteFile(path, []byte(full[:cut]), 0o600); err != nil {
			t.Fatal(err)
		}
		j, _, err := Open[string](path)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(j.Append("next"), j.Close()); err != nil {
			t.Fatal(err)
		}
		whole := max(strings.Count(full[:cut], "\n")-1, 0)
		expect(t, path, append([]string{"one", "two"}[:whole], "next"))
	}
}

func TestReplace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	j, _, err := Open[string](path)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(j.Append("old"), j.Replace([]string{"kept"}), j.Append("new"), j.Close()); err != nil {
		t.Fatal(err)
	}
	expect(t, path, []string{"kept", "new"})
}

func TestWhatCannotBeReadIsRefusedAndKept(t *testing.T) {
	for text, want := range map[string]string{`{"version":2}` + "\n": "newer Ballast", header + "{\n\"x\"\n": "line 2 is damaged"} {
		path := filepath.Join(t.TempDir(), "journal")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, _, err := Open[string](path)
		if left, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), want) || string(left) != text {
			t.Errorf("got %v and left %q, want %q", err, left, want)
		}
	}
}

func expect(t *testing.T, path string, want []string) {
	t.Helper()
	j, got, err := Open[string](path)
	if err != nil || j.Close() != nil || !slices.Equal(got, want) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}
