package cluster

import (
	"fmt"
	"strings"
	"testing"
)

func TestTooManyConstraintsForTheNodesAreRefused(t *testing.T) {
	var c Cluster
	for i := range MaxNodes {
		c.Nodes = append(c.Nodes, Node{Name: fmt.Sprint("n", i)})
	}
	for i := range MaxConstraintChecks/MaxNodes + 1 {
		c.Services = append(c.Services, Service{Name: fmt.Sprint("s", i), Constraint: fmt.Sprint("NodeName == n", i)})
	}
	if err := c.Validate(); err == nil || !strings.Contains(err.Error(), "distinct constraints") {
		t.Errorf("past the limit: %v", err)
	}
	c.Services = c.Services[1:]
	if err := c.Validate(); err != nil {
		t.Errorf("at the limit: %v", err)
	}
}
