package cluster_test

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/ballast/ballast/cluster"
)

// A cluster from your own inventory is a plain value.
func Example() {
	const gib = 1 << 30
	c := &cluster.Cluster{
		Nodes: []cluster.Node{
			{Name: "a", Capacity: cluster.Amounts{cluster.Memory: 64 * gib}},
			{Name: "b", Capacity: cluster.Amounts{cluster.Memory: 64 * gib}, State: cluster.Paused},
		},
		Services: []cluster.Service{
			{Name: "vm101", Load: cluster.Amounts{cluster.Memory: 4 * gib}, Placement: []cluster.Replica{{Node: "a"}}},
		},
		ByteMetrics: map[string]bool{cluster.Memory: true},
	}
	if err := c.Validate(); err != nil {
		log.Fatal(err)
	}
	if err := c.WriteYAML(os.Stdout); err != nil {
		log.Fatal(err)
	}
	// Output:
	// version: 1
	// nodes:
	//   - name: a
	//     capacity: {memory: 64Gi}
	//   - name: b
	//     capacity: {memory: 64Gi}
	//     state: paused
	// services:
	//   - name: vm101
	//     load: {memory: 4Gi}
	//     placement: [a]
}

func ExampleParse() {
	c, err := cluster.Parse("site.yaml", []byte(`
nodes:
  - {name: a, capacity: {memory: 1.5Ti, cpu: 64}}
`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Nodes[0].Name, "has", c.FormatAmount(cluster.Memory, c.Nodes[0].Capacity[cluster.Memory]))

	_, err = cluster.Parse("site.yaml", []byte(`
nodes:
  - {name: a, capasity: {cpu: 64}}
`))
	fmt.Println(err)
	// Output:
	// a has 1.5 TiB
	// site.yaml:3: node "a": unknown key "capasity" (did you mean "capacity"?)
}

// A user's file is laid over what an importer found.
func ExampleBuilder() {
	inventory := &cluster.Cluster{Nodes: []cluster.Node{
		{Name: "a", Capacity: cluster.Amounts{"cpu": 32}},
		{Name: "b", Capacity: cluster.Amounts{"cpu": 32}},
	}}
	var b cluster.Builder
	if err := b.Add("inventory", inventory); err != nil {
		log.Fatal(err)
	}
	if err := b.ReadFile("changes.yaml", strings.NewReader("nodes: [{name: b, state: draining}]")); err != nil {
		log.Fatal(err)
	}
	c, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}
	for _, node := range c.Nodes {
		fmt.Println(node.Name, "has", node.Capacity["cpu"], "CPUs and is", node.State)
	}
	// Output:
	// a has 32 CPUs and is up
	// b has 32 CPUs and is draining
}

func ExampleParseConstraint() {
	constraint, err := cluster.ParseConstraint("ssd == true && cores >= 16")
	if err != nil {
		log.Fatal(err)
	}
	for _, node := range []cluster.Node{
		{Name: "large", Labels: map[string]string{"ssd": "True", "cores": "128"}},
		{Name: "small", Labels: map[string]string{"ssd": "true", "cores": "8"}},
		{Name: "unlabelled"},
	} {
		fmt.Println(node.Name, constraint.Matches(&node))
	}
	// Output:
	// large true
	// small false
	// unlabelled false
}
