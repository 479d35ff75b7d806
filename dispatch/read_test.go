package dispatch

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestRead(t *testing.T) {
	want := &Workflow{Name: "nightly", ServiceLevel: "low", Dir: "work", Env: map[string]string{"N": "010", "E": ""}, Tasks: []Task{
		{Name: "arrived", WaitFor: "in/ready", Timeout: 90 * time.Minute},
		{Name: "2", Needs: []string{"arrived"}, Requires: []string{"sap"}, Run: Shell("true"), Retries: 2, Grace: time.Second},
		{Name: "load", Run: []string{"loader", "1.50", ""}, Count: 100, Load: Load{4 << 30, 1100}, Limits: Load{5e9, 500}, Preemptible: true, Image: "x:1"},
	}}
	for name, text := range map[string]string{
		"in/nightly.yaml": `
serviceLevel: low
dir: work
env: {N: 010, E: ""}
tasks:
  - {name: arrived, waitFor: in/ready, timeout: 1h 30m, needs: }
  - {name: 2, needs: arrived, requires: [sap], run: true, retries: 2, grace: 1s}
  - name: load
    run: [loader, 1.50, ""]
    count: 100
    load: {memory: 4 GB, cpu: 1.1}
    limits: {memory: 5G, cpu: 500m}
    preemptible: yes
    image: x:1`,
		"other.json": `{"version": 1, "name": "nightly", "serviceLevel": "low", "dir": "work", "env": {"N": "010", "E": ""}, "tasks": [
			{"name": "arrived", "waitFor": "in/ready", "timeout": "90m"},
			{"name": "2", "needs": ["arrived"], "requires": ["sap"], "run": "true", "retries": 2, "grace": "1s"},
			{"name": "load", "run": ["loader", "1.50", ""], "count": 100, "load": {"memory": "4Gi", "cpu": 1.1},
			 "limits": {"memory": "5G", "cpu": 0.5}, "preemptible": true, "image": "x:1"}]}`,
	} {
		if got, err := Read(name, strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	const a = "tasks:\n- name: a\n  run: x\n"
	for text, want := range map[string]string{
		"tasks:":                                "w:1: tasks: the workflow has no tasks",
		"nodes: [{name: a}]":                    "this is a cluster file",
		"odd: 1\nversion: 2":                    "w:2: the file has version 2",
		"task: []":                              `w:1: unknown key "task" (did you mean "tasks"?)`,
		"tasks: {a: {run: x}}":                  "w:1: tasks: expected a list",
		"tasks:\n- run: x":                      "w:2: tasks[0]: name: a name is required",
		"tasks:\n- name: a":                     "w:2: task \"a\": give `run`",
		"tasks:\n- echo hi":                     "w:2: tasks[0]: expected a map",
		a + "  need: [b]":                       `w:4: task "a": unknown key "need" (did you mean "needs"?)`,
		a + "  needs: [A]":                      `w:4: task "a": needs: unknown task "A" (did you mean "a"?)`,
		a + "  needs: [a]":                      "w:4: task \"a\": needs: a cycle, in which nothing could start: a needs a",
		a + "- {name: a, run: y}":               `w:4: task "a": name: another task has this name`,
		a + "  waitFor: f":                      "but not both",
		a + "  count: 0":                        `w:4: task "a": count: expected a whole number from 1 up, found "0"`,
		a + "  count: 1e30":                     "more than the limit of 1000000 tasks",
		a + "  retries: 101":                    "from 0 to 100",
		a + "  timeout: 30":                     "expected a time above zero with its unit",
		a + "  load:\n    memory: 512":          `w:5: task "a": load: memory: expected an amount with its unit`,
		a + "  load: {memory: 512m}":            "expected an amount with its unit",
		a + "  load: {cpu: 4Gi}":                "expected a number of CPUs",
		a + "  load: {cpu: 1e40}":               "past that of any machine",
		a + "  env: [A=1]":                      "expected a map",
		a + "  env: {BALLAST_TOKEN: x}":         "Ballast's own",
		"tasks: [{name: \"a\\e\", run: x}]":     "control character",
		"tasks: [{name: a, run: [x, \"\\0\"]}]": "NUL",
		"tasks: [{name: a, run: [x, [y]]}]":     "run: expected text, found a list",
		a + "  needs: c\n- {name: b, run: x, needs: a}\n- {name: c, run: x, needs: b}": "a needs c, which needs b, which needs a",
	} {
		if _, err := Read("w", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestTheLongestChainIsCheckedAndSkipped(t *testing.T) {
	chain := &Workflow{Name: "w", Tasks: []Task{{Name: "0", Run: []string{"x"}, Requires: []string{"none"}}}}
	for i := 1; i < MaxEntries; i++ {
		chain.Tasks = append(chain.Tasks, Task{Name: fmt.Sprint(i), Run: []string{"x"}, Needs: []string{fmt.Sprint(i - 1)}})
	}
	w := gridOf(t, Adaptive, 1, func(*Node) {})
	must(t, w.submit("r", chain))
	w.pass()
	if s, _ := w.Summary("r"); s.Counts.Skipped != MaxEntries-1 {
		t.Errorf("got %+v", s)
	}
	chain.Tasks[0].Needs = []string{fmt.Sprint(MaxEntries - 1)}
	if err := chain.Validate(); err == nil || !strings.Contains(err.Error(), "99992 more") {
		t.Errorf("got %v", err)
	}
}
