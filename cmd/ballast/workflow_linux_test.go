package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ballast/ballast/dispatch"
)

// yard is a folder in which tasks leave their traces.
type yard struct {
	*testing.T
	dir string
	env []string
}

func newYard(t *testing.T) *yard {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	return &yard{t, dir, append(os.Environ(), "XDG_STATE_HOME="+dir)}
}

// Pieces of shell for tasks.
const (
	// noteRun adds a line to the file "ran".
	noteRun = `echo $BALLAST_TASK$BALLAST_INDEX >>ran`
	// awaitGo waits for the file "go".
	awaitGo = `until [ -e go ]; do sleep 0.05; done`
	// leaveGrandchild starts one that has its own session, has lost its parent and ignores TERM.
	leaveGrandchild = `(setsid sh -c 'trap "" TERM; echo $$ >p; mv p pid; exec sleep 300' &)`
)

func (y *yard) path(name string) string { return filepath.Join(y.dir, name) }

func (y *yard) write(name, text string) string {
	y.Helper()
	if err := os.WriteFile(y.path(name), []byte(text), 0o600); err != nil {
		y.Fatal(err)
	}
	return y.path(name)
}

func (y *yard) text(name string) string {
	text, _ := os.ReadFile(y.path(name))
	return strings.Join(strings.Fields(string(text)), " ")
}

// taskOf is an entry of a workflow, with more keys in YAML.
func taskOf(name, keys string, script ...string) string {
	return fmt.Sprintf("- {name: %s, run: %q, %s}\n", name, strings.Join(script, "; "), keys)
}

func (y *yard) workflow(tasks ...string) string {
	return fmt.Sprintf("name: w\ndir: %q\ntasks:\n%s", y.dir, strings.Join(tasks, ""))
}

// child is a ballast that is killed when the test ends.
type child struct {
	*exec.Cmd
	out, errs bytes.Buffer
}

func (y *yard) spawn(env []string, args ...string) *child {
	y.Helper()
	c := &child{Cmd: exec.Command("ballast", args...)}
	c.Dir, c.Env, c.Stdout, c.Stderr = y.dir, append(y.env[:len(y.env):len(y.env)], env...), &c.out, &c.errs
	if err := c.Start(); err != nil {
		y.Fatal(err)
	}
	y.Cleanup(func() {
		if c.ProcessState == nil {
			c.end(syscall.SIGKILL)
		}
		if y.Failed() && c.errs.Len() > 0 {
			y.Logf("ballast %s:\n%s", args, &c.errs)
		}
	})
	return c
}

func (c *child) end(signal syscall.Signal) int {
	_ = c.Process.Signal(signal)
	return c.code()
}

func (c *child) code() int {
	defer time.AfterFunc(2*time.Minute, func() { _ = c.Process.Kill() }).Stop()
	_ = c.Wait()
	return c.ProcessState.ExitCode()
}

// exits runs ballast to its end, and returns all that it wrote.
func (y *yard) exits(want int, args ...string) string {
	y.Helper()
	c := y.spawn(nil, args...)
	if code := c.code(); code != want {
		y.Fatalf("ballast %s: exit code %d, want %d\n%s", args, code, want, &c.out)
	}
	return c.out.String() + c.errs.String()
}

func (y *yard) until(what string, holds func() bool) {
	y.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			y.Fatal("gave up waiting until", what)
		}
	}
}

func (y *yard) untilFile(name string) string {
	y.Helper()
	y.until("there is a file "+name, func() bool { return y.text(name) != "" })
	return y.text(name)
}

func (y *yard) same(got, want string) {
	y.Helper()
	if got != want {
		y.Fatalf("got %q, want %q", got, want)
	}
}

func (y *yard) has(text, part string) {
	y.Helper()
	if !strings.Contains(text, part) {
		y.Fatalf("no %q in:\n%s", part, text)
	}
}

func (y *yard) parseRun(text string) (status dispatch.Status) {
	y.Helper()
	if err := json.Unmarshal([]byte(text), &status); err != nil {
		y.Fatalf("%v in:\n%s", err, text)
	}
	return status
}

// outline gives each task's state, and its count of attempts.
func outline(status dispatch.Status) string {
	var tasks []string
	for _, t := range status.Tasks {
		tasks = append(tasks, string(t.State)+strconv.Itoa(t.Attempts))
	}
	return strings.Join(tasks, " ")
}

func isRunning(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

func TestCtrlCLeavesNoProcessOfARunBehind(t *testing.T) {
	y := newYard(t)
	file := y.write("w.yaml", y.workflow(taskOf("a", "grace: 100ms", leaveGrandchild, awaitGo), taskOf("b", "needs: a", noteRun)))
	c := y.spawn(nil, "run", file, "--json")
	pid := y.untilFile("pid")
	if code := c.end(syscall.SIGINT); code != 1 || isRunning(pid) {
		t.Fatalf("exit code %d; the grandchild runs: %v", code, isRunning(pid))
	}
	y.same(outline(y.parseRun(c.out.String())), "cancelled1 cancelled0")
}

func TestAKilledRunIsResumedWithoutRepeatingWhatSucceeded(t *testing.T) {
	y := newYard(t)
	first := taskOf("a", "count: 3", noteRun)
	file := y.write("w.yaml", y.workflow(first, taskOf("b", "needs: a", "echo $BALLAST_RUN >id", leaveGrandchild, awaitGo)))
	c := y.spawn(nil, "run", file, "--max-processes", "1")
	pid, id := y.untilFile("pid"), y.text("id")
	y.has(y.exits(2, "run", file, "--resume", id), "still running")
	c.end(syscall.SIGKILL)
	y.until("the grandchild is gone", func() bool { return !isRunning(pid) })

	y.write("w.yaml", y.workflow(first, taskOf("b", "needs: a", noteRun)))
	y.same(outline(y.parseRun(y.exits(0, "run", file, "--resume", id, "--json"))), "succeeded1 succeeded1 succeeded1 succeeded2")
	y.same(y.text("ran"), "a0 a1 a2 b0")
	y.has(y.exits(2, "run", file, "--resume", id), "nothing to resume")
}

func TestTwoRunsShareADataFolderAndItsHistory(t *testing.T) {
	y := newYard(t)
	var runs []*child
	for _, name := range []string{"one", "two"} {
		runs = append(runs, y.spawn(nil, "run", y.write(name+".yaml", y.workflow(taskOf(name, "", "echo up >"+name, awaitGo)))))
	}
	y.untilFile("one")
	y.untilFile("two")
	y.write("go", "")
	if runs[0].code()+runs[1].code() != 0 {
		t.Fatal("a run failed")
	}
	y.exits(0, "run", y.path("one.yaml"))
	remembered := map[string]int{}
	for _, line := range strings.Fields(y.text("ballast/history.jsonl"))[1:] {
		var h dispatch.History
		_ = json.Unmarshal([]byte(line), &h)
		remembered[h.Task] = len(h.Runs)
	}
	y.same(fmt.Sprint(remembered), "map[one:2 two:1]")
}
