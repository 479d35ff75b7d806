package plan

import (
	"fmt"
	"slices"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/words"
)

// failbacks warns of the moves that a platform would undo, as it still takes their nodes to be up.
func failbacks(undrained, c *cluster.Cluster, steps []Step) (warnings []string) {
	priorities := map[string]map[string]int{}
	for i := range c.Services {
		priorities[c.Services[i].Name] = c.Services[i].PreferredNodes
	}
	returning := map[string][]string{}
	for _, step := range steps {
		from, preferred := priorities[step.Service][step.From]
		if to, named := priorities[step.Service][step.To]; step.To != "" && preferred && (!named || to < from) {
			returning[step.From] = append(returning[step.From], step.Service)
		}
	}
	wasUp := map[string]bool{}
	for _, node := range undrained.Nodes {
		wasUp[node.Name] = node.State == cluster.Up
	}
	for _, node := range c.Nodes {
		if services := returning[node.Name]; services != nil && node.State == cluster.Draining && wasUp[node.Name] {
			warnings = append(warnings, fmt.Sprintf("failback would return %s to %s, unless that is first put in maintenance on its platform",
				words.List(slices.Compact(services)), node.Name))
		}
	}
	return warnings
}
