package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/render"
	"github.com/ballast/ballast/internal/source"
)

const sourceHelp = `A SOURCE is a cluster file (YAML or JSON), a folder of them, an RVTools workbook,
a folder of RVTools CSV files, or - for standard input. Later sources are laid
over earlier ones, so a small file can add settings to an export.`

// inputOptions say how the sources are read.
type inputOptions struct {
	memory memoryValue
}

func (o *inputOptions) addFlags(flags *pflag.FlagSet) {
	flags.Var(&o.memory, "memory", "count an export's memory as assigned or as used")
}

func (o *inputOptions) load(p Process, sources []string) (*cluster.Cluster, error) {
	c, warnings, err := source.Load(sources, source.Options{Stdin: p.In, UsedMemory: o.memory.used})
	render.Warnings(p.stderr(), warnings)
	return c, err
}

func needSources(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usageError(cmd, errors.New("name a source: a cluster file, an RVTools export, or - for standard input"))
	}
	return nil
}
