package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ballast/ballast/dispatch"
	"github.com/ballast/ballast/internal/api"
)

// testGrid is a real server with real agents.
type testGrid struct {
	*yard
	address string
	server  *child
	client  *api.Client
	agents  map[string]*child
}

// newTestGrid lifts the thresholds that depend on what else this machine is doing.
func newTestGrid(t *testing.T, settings ...string) *testGrid {
	t.Helper()
	g := &testGrid{yard: newYard(t), agents: map[string]*child{}}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || free.Close() != nil {
		t.Fatal(err)
	}
	g.address = free.Addr().String()
	g.serve()
	g.env = append(g.env, "BALLAST_SERVER=http://"+g.address, "BALLAST_TOKEN="+g.text("server/admin.token"))
	g.set(append(settings, "runQueue=1e6", "memoryPercent=1e6")...)
	return g
}

func (g *testGrid) serve() {
	g.Helper()
	g.server = g.spawn(nil, "serve", "--no-agent", "--data-dir", "server", "--listen", g.address)
	g.client, _ = api.NewClient("http://"+g.address, g.untilFile("server/admin.token"), "")
	g.Cleanup(g.client.Close)
	g.until("the server answers", func() bool {
		_, err := api.Call[api.Runs](context.Background(), g.client, http.MethodGet, "/v1/runs", nil)
		return err == nil
	})
}

func fetchFrom[Reply any](g *testGrid, path string) *Reply {
	g.Helper()
	reply, err := api.Call[Reply](context.Background(), g.client, http.MethodGet, path, nil)
	if err != nil {
		g.Fatal(err)
	}
	return reply
}

func (g *testGrid) set(settings ...string) {
	g.Helper()
	g.exits(0, append([]string{"grid", "set"}, settings...)...)
}

func (g *testGrid) startAgent(name string, flags ...string) {
	g.Helper()
	g.agents[name] = g.spawn([]string{"BALLAST_TOKEN=" + g.text("server/agent.token")},
		append([]string{"agent", "--name", name, "--data-dir", "agent-" + name}, flags...)...)
}

func (g *testGrid) join(names string, flags ...string) {
	g.Helper()
	for name := range strings.FieldsSeq(names) {
		g.startAgent(name, flags...)
		g.until(name+" takes tasks", func() bool {
			return slices.ContainsFunc(fetchFrom[api.Grid](g, "/v1/grid").Nodes, func(n dispatch.NodeStatus) bool { return n.Name == name && !n.Down && !n.Stale })
		})
	}
}

func (g *testGrid) submit(id string, tasks ...string) {
	g.Helper()
	g.same(g.exits(0, "submit", g.write(id+".yaml", g.workflow(tasks...)), "--id", id), id+"\n")
}

func (g *testGrid) wait(code int, id string) dispatch.Status {
	g.Helper()
	return g.parseRun(g.exits(code, "wait", id, "--json"))
}

func (g *testGrid) status(id string) dispatch.Status { return *fetchFrom[dispatch.Status](g, "/v1/runs/"+id) }

func (g *testGrid) untilRun(id, want string) dispatch.Status {
	g.Helper()
	var status dispatch.Status
	defer func() {
		if g.Failed() {
			g.Logf("%+v", status)
		}
	}()
	g.until(id+" is "+want, func() bool { status = g.status(id); return outline(status) == want })
	return status
}

func nodesOf(status dispatch.Status) string {
	var nodes []string
	for _, t := range status.Tasks {
		nodes = append(nodes, t.Node)
	}
	return strings.Join(nodes, " ")
}

func TestModesOnRealAgents(t *testing.T) {
	g := newTestGrid(t, "mode=round-robin")
	g.join("a b", "--capacity", "memory=100Mi")

	// Round-robin takes turns, whatever the thresholds say.
	g.set("nodes.a.memoryPercent=0.0001")
	g.submit("turns", taskOf("x", "count: 4", "true"))
	g.same(nodesOf(g.wait(0, "turns")), "a b a b")

	// Metric passes over the node whose measured memory is past its threshold.
	g.set("mode=metric")
	g.submit("measured", taskOf("x", "count: 4", "true"))
	g.same(nodesOf(g.wait(0, "measured")), "b b b b")

	// It lets nothing past a blocked task. Adaptive holds one node for that, and uses the other.
	g.exits(0, "grid", "unset", "nodes.a")
	g.submit("blocked", taskOf("full", "count: 2, load: {memory: 60Mi}", awaitGo), taskOf("large", "load: {memory: 90Mi}", "true"),
		taskOf("small", "count: 3", "true"))
	g.untilRun("blocked", "running1 running1 queued0 queued0 queued0 queued0")
	g.has(g.exits(0, "queue"), "a, b: held for large of run blocked")
	g.set("mode=adaptive")
	small := g.untilRun("blocked", "running1 running1 queued0 succeeded1 succeeded1 succeeded1").Tasks[3].Node
	g.has(g.status("blocked").Tasks[2].Reason, map[string]string{"a": "b", "b": "a"}[small]+" is held for it")
	g.write("go", "")
	g.wait(0, "blocked")
}

func TestAGridIsChangedWhileItRuns(t *testing.T) {
	g := newTestGrid(t)
	g.join("a", "--max-processes", "0")
	g.join("b", "--resource", "sap", "--max-processes", "1")

	g.submit("needy", taskOf("x", "requires: oracle", "true"), taskOf("y", "requires: sap", `echo "$PWD [$BALLAST_TOKEN]"`))
	status := g.wait(1, "needy")
	g.has(status.Tasks[0].Reason, `"oracle", which no node offers`)
	g.has(g.exits(0, "runs", "needy", "--all"), "requires sap; offered by b")
	g.same(g.exits(0, "logs", "needy", "y"), g.dir+" []\n")
	g.set("nodes.b.resources=sap,oracle")
	g.exits(0, "resume", "needy")
	g.same(outline(g.wait(0, "needy")), "succeeded1 succeeded1")

	// A level goes first once it exists, and a repeated submission adds nothing.
	g.submit("first", taskOf("first", "", awaitGo), taskOf("second", "", noteRun))
	urgent := g.write("urgent.yaml", "serviceLevel: urgent\n"+g.workflow(taskOf("urgent", "", noteRun)))
	g.has(g.exits(2, "submit", urgent), `unknown service level "urgent"`)
	g.set("levels.urgent.priority=1")
	for range 2 {
		g.exits(0, "submit", urgent, "--id", "once")
	}
	g.has(g.exits(2, "submit", g.path("first.yaml"), "--id", "once"), "of another workflow")
	g.has(g.exits(2, "grid", "unset", "levels.urgent"), "in use by run once")
	g.has(g.exits(2, "grid", "set", "nodes.c.processes=1"), `unknown node "c"`)
	g.has(g.exits(0, "queue"), "b: at the process limit of 1")
	g.write("go", "")
	g.wait(0, "first")
	g.same(g.text("ran"), "urgent0 second0")
	g.has(g.exits(2, "wait", "nonesuch"), "unknown run")
}

func TestLogsAreFollowedAndCancelEndsGrandchildren(t *testing.T) {
	g := newTestGrid(t)
	g.join("a")
	g.submit("r", taskOf("x", "retries: 1, grace: 100ms", "echo try $BALLAST_ATTEMPT", "[ $BALLAST_ATTEMPT = 2 ] || exit 1", leaveGrandchild, awaitGo),
		taskOf("y", "needs: x", "true"))
	pid := g.untilFile("pid")
	follower := g.spawn(nil, "logs", "r", "x", "--follow")
	g.same(g.exits(0, "logs", "r", "x", "--attempt", "1"), "try 1\n")
	g.exits(0, "cancel", "r")
	g.same(outline(g.wait(1, "r")), "cancelled2 cancelled0")
	if isRunning(pid) || follower.code() != 0 {
		t.Fatalf("the grandchild runs: %v; the follower: %v", isRunning(pid), follower.ProcessState)
	}
	g.has(follower.out.String(), "try 2\n")
}

func TestRestartsRepeatNothing(t *testing.T) {
	g := newTestGrid(t, "lease=10m")
	g.join("a", "--max-processes", "2")

	// The server is killed again and again under a stream of tasks.
	const tasks = 150
	g.submit("stream", taskOf("x", fmt.Sprint("retries: 1, count: ", tasks), noteRun))
	for _, done := range []int{10, 50, 100} {
		g.until("some have run", func() bool { return strings.Count(g.text("ran"), "x") >= done })
		g.server.end(syscall.SIGKILL)
		g.serve()
	}
	g.same(outline(g.wait(0, "stream")), strings.TrimSpace(strings.Repeat("succeeded1 ", tasks)))
	if ran := strings.Fields(g.text("ran")); len(ran) != tasks {
		t.Fatalf("%d runs of %d tasks", len(ran), tasks)
	}

	// One task ends while the server is away, and the agent is killed before it can say so.
	g.write("ran", "")
	g.submit("both", taskOf("ends", "retries: 1", "echo up >up", awaitGo, noteRun), taskOf("stays", "", "echo $$ >pid", "sleep 300"),
		taskOf("next", "needs: ends", noteRun))
	g.untilFile("up")
	pid := g.untilFile("pid")
	g.server.end(syscall.SIGKILL)
	g.write("go", "")
	g.until("the result is stored", func() bool { return strings.Contains(g.text("agent-a/tasks.jsonl"), `{"ended":{"run":"both"`) })
	g.agents["a"].end(syscall.SIGKILL)
	g.until("its task is gone", func() bool { return !isRunning(pid) })
	g.serve()
	g.startAgent("a")
	g.same(outline(g.wait(1, "both")), "succeeded1 lost1 succeeded1")
	g.same(g.text("ran"), "ends0 next0")

	// What is submitted while the agent is dead runs when it is back.
	g.agents["a"].end(syscall.SIGKILL)
	g.submit("later", taskOf("x", "", "true"))
	g.startAgent("a")
	g.same(outline(g.wait(0, "later")), "succeeded1")
}

func TestALostTaskRunsAgainOnlyOnceItsFirstAttemptIsGone(t *testing.T) {
	g := newTestGrid(t, "lease=4s")
	g.join("a")
	// A second copy would find the lock taken, and fail.
	g.submit("r", taskOf("again", "retries: 5", "exec 9>lock", "flock -n 9 || echo twice >twice", "[ $BALLAST_NODE = b ] && exit", "echo up >up", "sleep 300"),
		taskOf("once", "", "[ -e go ] && exit", "echo $$ >pid", "sleep 300"))
	g.untilFile("up")
	pid := g.untilFile("pid")
	_ = g.agents["a"].Process.Signal(syscall.SIGSTOP)
	g.join("b")
	status := g.wait(1, "r")
	g.same(fmt.Sprint(status.Tasks[0].Timeline[0].State, " ", status.Tasks[0].State, " ", status.Tasks[1].State, g.text("twice")), "lost succeeded lost")
	g.has(g.exits(1, "resume", "r"), "once may still be running on a")

	_ = g.agents["a"].Process.Signal(syscall.SIGCONT)
	g.until("the task that was given up is stopped", func() bool { return !isRunning(pid) })
	g.write("go", "")
	g.until("the run can be resumed", func() bool { return g.spawn(nil, "resume", "r").code() == 0 })
	g.wait(0, "r")
}

func TestOnlyPreemptibleTasksBorrowTheReserve(t *testing.T) {
	g := newTestGrid(t, "mode=round-robin")
	g.exits(0, "settings", "set", "loop.nodeTimeout=3s", "loop.nodeChangeWait=0s")
	g.join("a b", "--capacity", "memory=1000Mi")
	g.exits(0, "service", "apply", g.write("s.yaml", "services: [{name: db, load: {memory: 600Mi}, run: [sleep, '300']}]"))
	var home string
	g.until("the service runs", func() bool {
		replicas := fetchFrom[api.Replicas](g, "/v1/services/db").Replicas
		if len(replicas) == 1 && replicas[0].State == api.Ready {
			home = replicas[0].Node
		}
		return home != ""
	})
	spare := map[string]string{"a": "b", "b": "a"}[home]

	// The spare node has room for three, but must keep 600 MiB for the service.
	g.submit("firm", taskOf("x", "count: 4, load: {memory: 300Mi}", awaitGo))
	g.until("the third waits for the reserve", func() bool {
		s := g.status("firm")
		return outline(s) == "running1 running1 queued0 queued0" && strings.Contains(s.Tasks[2].Reason, spare+": the room is kept for failover")
	})
	g.submit("loose", taskOf("x", "count: 2, preemptible: true, load: {memory: 300Mi}", awaitGo))
	g.same(nodesOf(g.untilRun("loose", "running1 running1")), spare+" "+spare)
	g.until("the planner counts the firm tasks", func() bool {
		return !slices.ContainsFunc(fetchFrom[api.Status](g, "/v1/status").Nodes, func(n api.Node) bool { return n.Usable["memory"] != 700<<20 })
	})
	g.exits(0, "check", "http://"+g.address)

	g.agents[home].end(syscall.SIGKILL)
	status := g.untilRun("loose", "queued1 queued1")
	g.same(string(status.Tasks[0].Timeline[0].State), "preempted")
	g.same(fetchFrom[api.Replicas](g, "/v1/services/db").Replicas[0].Node, spare)
}
