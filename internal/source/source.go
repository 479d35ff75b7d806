// Package source turns the SOURCE arguments of a command into one cluster.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/platform"
)

// Stdin is the argument that stands for standard input.
const Stdin = "-"

// Options say how sources are read.
type Options struct {
	platform.Options
	Stdin io.Reader
}

// Load reads the sources in order, and merges them. It also returns the importers' warnings.
func Load(ctx context.Context, args []string, opts Options) (*cluster.Cluster, []string, error) {
	l := &loader{Options: opts, exportOf: map[string]string{}}
	defer l.close()
	if err := l.loadAll(args); err != nil {
		return nil, nil, err
	}
	merged, err := l.merge(ctx)
	return merged.Cluster, merged.Warnings, err
}

// IsLive reports whether an argument is the address of a live system, and not a file.
func IsLive(arg string) bool { return strings.Contains(arg, "://") }

// Open returns the one live system among the sources. The others are read now, and laid over each
// reading of it. The result is a [platform.Watcher] if the system is.
func Open(args []string, opts Options) (platform.Platform, error) {
	if !slices.ContainsFunc(args, IsLive) {
		return nil, errors.New("no source is a live system; give an address such as proxmox://HOST or kubernetes://CONTEXT")
	}
	l := &loader{Options: opts, exportOf: map[string]string{}, again: true}
	defer l.close()
	if err := l.loadAll(args); err != nil {
		return nil, err
	}
	if watcher, ok := l.live.(platform.Watcher); ok {
		return struct {
			overlaid
			platform.Watcher
		}{overlaid{l.live, l}, watcher}, nil
	}
	return overlaid{l.live, l}, nil
}

type overlaid struct {
	platform.Platform
	loader *loader
}

func (o overlaid) Read(ctx context.Context) (*platform.Snapshot, error) {
	merged, err := o.loader.merge(ctx)
	if err != nil {
		return nil, err
	}
	return merged, nil
}

// loader turns arguments into layers.
type loader struct {
	Options
	// again is set when the layers will be merged more than once.
	again  bool
	layers []*layer
	live   platform.Platform
	// exportOf names the RVTools export that has each vSphere cluster.
	exportOf map[string]string
	// pipes are the files that cannot be opened a second time, and so are held open.
	pipes []io.Closer
}

// layer is a cluster file, or all that one importer reads.
type layer struct {
	name string
	// text is set for a cluster file, and read for the others.
	text func() (io.ReadCloser, error)
	read func(context.Context) (*platform.Snapshot, error)
	// system is the name of the platform, and files are its saved files.
	system string
	files  []platform.File
	// stated is set when the settings are the user's own, and not an importer's defaults.
	stated bool
}

func (l *loader) close() {
	for _, pipe := range l.pipes {
		_ = pipe.Close()
	}
}

func (l *loader) loadAll(args []string) error {
	for i, arg := range args {
		if slices.Contains(args[:i], arg) && !IsLive(arg) {
			return fmt.Errorf("%s is given twice", arg)
		}
	}
	for _, arg := range args {
		if err := l.load(arg); err != nil {
			return err
		}
	}
	for _, s := range systems() {
		if err := l.readSaved(s); err != nil {
			return err
		}
	}
	if l.UsedMemory && !slices.ContainsFunc(l.layers, func(y *layer) bool { return y.read != nil }) {
		return errors.New("--memory used applies to an export; a cluster file already states each load")
	}
	return nil
}

// fixed is the reading of what does not change.
func fixed(snapshot *platform.Snapshot) func(context.Context) (*platform.Snapshot, error) {
	return func(context.Context) (*platform.Snapshot, error) { return snapshot, nil }
}

// merge returns the warnings so far even with an error.
func (l *loader) merge(ctx context.Context) (*platform.Snapshot, error) {
	m := &merger{}
	for _, y := range l.layers {
		if err := m.add(ctx, y); err != nil {
			return &m.Snapshot, err
		}
	}
	if len(l.layers) > 0 && m.withNodes == nil && !slices.ContainsFunc(l.layers, func(y *layer) bool { return y.text != nil }) {
		return &m.Snapshot, fmt.Errorf("%s: this lists no nodes; add a SOURCE that does, such as a cluster manifest or a cluster file", l.layers[0].name)
	}
	var err error
	m.Cluster, err = m.builder.Build()
	return &m.Snapshot, err
}

type merger struct {
	platform.Snapshot
	builder cluster.Builder
	// withNodes is the latest importer that gave nodes.
	withNodes *layer
}

func (m *merger) add(ctx context.Context, y *layer) error {
	if y.text != nil {
		text, err := y.text()
		if err != nil {
			return fileError(y.name, err)
		}
		defer func() { _ = text.Close() }()
		return m.builder.ReadFile(y.name, text)
	}
	part, err := y.read(ctx)
	if err != nil {
		return err
	}
	if len(part.Cluster.Nodes) > 0 {
		// Nothing would keep the workloads of one from being moved to the other.
		if m.withNodes != nil && (m.withNodes.system != rvtoolsName || y.system != rvtoolsName) {
			return fmt.Errorf("%s and %s are different clusters; give them one at a time", m.withNodes.name, y.name)
		}
		m.withNodes = y
	}
	m.Warnings, m.Moving = append(m.Warnings, part.Warnings...), append(m.Moving, part.Moving...)
	if y.stated {
		return m.builder.AddStated(y.name, part.Cluster)
	}
	return m.builder.Add(y.name, part.Cluster)
}
