package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/platform"
	"github.com/ballast/ballast/internal/render"
	"github.com/ballast/ballast/internal/source"
)

const sourceHelp = `A SOURCE is a cluster file (YAML or JSON), an RVTools export, saved files of
Proxmox VE, Kubernetes or Service Fabric, a folder of these, - for standard
input, or a live system: proxmox://HOST, kubernetes://[CONTEXT] or the URL of a
Ballast server. Later sources are laid over earlier ones, so a small file can
add settings to any of them.`

// inputOptions say how the sources are read.
type inputOptions struct {
	memory memoryValue
	// warnings are those of the last load.
	warnings []string
}

func (o *inputOptions) addFlags(flags *pflag.FlagSet) {
	flags.Var(&o.memory, "memory", "count an export's memory as assigned or as used")
}

func (o *inputOptions) sourceOptions(p Process) source.Options {
	return source.Options{Stdin: p.In, Options: platform.Options{Environ: p.Environ, UsedMemory: o.memory.used}}
}

func (o *inputOptions) load(ctx context.Context, p Process, sources []string) (*cluster.Cluster, error) {
	c, warnings, err := source.Load(ctx, sources, o.sourceOptions(p))
	o.warnings = warnings
	render.Warnings(p.stderr(), warnings)
	return c, err
}

func needSources(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usageError(cmd, errors.New("name a source: a cluster file, an export, an address such as proxmox://HOST, or - for standard input"))
	}
	return nil
}
