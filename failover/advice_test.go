package failover_test

import (
	"testing"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/failover"
)

func TestAdviceCanBeFollowed(t *testing.T) {
	const (
		three = `nodes: [{name: a, capacity: &size {memory: 10, cpu: 10}}, {name: b, capacity: *size}, {name: c, capacity: *size}]
services:
  - {name: v, load: {memory: 4, cpu: 4}, placement: [a]}
`
		planned = "; a plan looks for the moves that make room."
	)
	vm := func(name, more string) string { return "  - {name: " + name + ", " + more + "}\n" }
	crowded := three + vm("w", "ha: false, load: {memory: 10, cpu: 10}, placement: [c]")
	for name, test := range map[string]struct {
		cluster *cluster.Cluster
		want    string
	}{
		"every metric that is short": {
			parse(t, crowded+vm("u", "ha: false, load: {memory: 8, cpu: 7}, placement: [b]")),
			"Free 1 of cpu and 2 of memory on b, or add capacity" + planned,
		},
		"a node that is over its capacity": {
			parse(t, crowded+vm("u", "ha: false, load: {memory: 13}, placement: [b]")), "Free 7 of memory on b, or add capacity" + planned,
		},
		"a node with nothing to free": {
			hosts(1, host{memory: 100, vms: vms(50)}, host{memory: 100, vms: vms(20, 20, 20)}, host{memory: 45}),
			"Add 5 of memory on C, or make room on another node" + planned,
		},
		"every sum that is short": {
			parse(t, three+vm("u", "load: {memory: 9, cpu: 10}, placement: [b]")+vm("w", "load: {memory: 9, cpu: 10}, placement: [c]")),
			"Add at least 4 of cpu and 2 of memory, or shed as much load; no moves can make up for it.",
		},
		"a lack of another kind": {
			parse(t, three+vm("u", "stateful: true, load: {memory: 9}, placement: [b]")+vm("w", "load: {memory: 9}, placement: [c]")),
			"Add replicas: u has 1 replica and needs 2. Also, 2 of memory is missing.",
		},
	} {
		if got := check(t, test.cluster).Advice; got != test.want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, test.want)
		}
	}
}

func TestANamedLossIsNotToldToFreeWhatHasNowhereToGo(t *testing.T) {
	c := hosts(1, host{memory: 100, vms: vms(50)}, host{memory: 100, vms: vms(60)}, host{memory: 100, vms: vms(70)})
	report, err := failover.CheckLoss(t.Context(), c, []string{"A", "B"})
	const want = "Add at least 80 of memory, or shed as much load; moves among the nodes that are left cannot make up for it."
	if err != nil || report.Advice != want {
		t.Errorf("got %+v, %v", report, err)
	}
}
