package source

import (
	"fmt"
	"os"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/platform/rvtools"
)

func (l *loader) readRVToolsFolder(in *input) error {
	c, warnings, err := rvtools.ReadFolder(in.name, os.DirFS(in.name), rvtools.Options{UsedMemory: l.UsedMemory})
	if err != nil {
		return err
	}
	return l.addExport(in.name, c, warnings)
}

func (l *loader) readRVToolsWorkbook(in *input) error {
	c, warnings, err := rvtools.ReadWorkbook(in.name, in.stream, rvtools.Options{UsedMemory: l.UsedMemory})
	if err != nil {
		return err
	}
	return l.addExport(in.name, c, warnings)
}

// addExport refuses an export whose clusters would fuse with those of another, for VMs would then
// be moved from one to the other.
func (l *loader) addExport(name string, c *cluster.Cluster, warnings []string) error {
	own := map[string]bool{}
	for i := range c.Nodes {
		own[c.Nodes[i].Labels[rvtools.ClusterLabel]] = true
	}
	for _, earlier := range l.imports {
		for _, node := range earlier.cluster.Nodes {
			if label := node.Labels[rvtools.ClusterLabel]; own[label] {
				return fmt.Errorf("%s: %s also has a cluster named %q; give these exports one at a time", name, earlier.name, label)
			}
		}
	}
	l.imports = append(l.imports, imported{name, c})
	l.warnings = append(l.warnings, warnings...)
	return l.builder.Add(name, c)
}
