// Package source turns the SOURCE arguments of a command into one cluster.
package source

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ballast/ballast/cluster"
)

// Stdin is the argument that stands for standard input.
const Stdin = "-"

// Options say how sources are read.
type Options struct {
	Stdin io.Reader
	// UsedMemory has importers count the memory that VMs use, in place of what they are assigned.
	UsedMemory bool
}

// Load reads the sources in order, and merges them. It also returns the importers' warnings.
func Load(args []string, opts Options) (*cluster.Cluster, []string, error) {
	l := &loader{Options: opts}
	for i, arg := range args {
		if slices.Contains(args[:i], arg) {
			return nil, nil, fmt.Errorf("%s is given twice", arg)
		}
	}
	for _, arg := range args {
		if err := l.load(arg); err != nil {
			return nil, nil, err
		}
	}
	if opts.UsedMemory && len(l.imports) == 0 {
		return nil, nil, errors.New("--memory used applies to an export; a cluster file already states each load")
	}
	c, err := l.builder.Build()
	return c, l.warnings, err
}

type loader struct {
	Options
	builder  cluster.Builder
	imports  []imported
	warnings []string
}

type imported struct {
	name    string
	cluster *cluster.Cluster
}

// input is an opened source: an address, a folder or a stream.
type input struct {
	name   string
	scheme string
	// folder is set for a folder, and files names the files in it, in order.
	folder bool
	files  []string
	// head is the start of the stream, which has not been consumed.
	head   string
	stream io.Reader
}

func (in *input) hasExtension(extensions ...string) bool {
	return in.stream != nil && hasExtension(in.name, extensions...)
}

func hasExtension(name string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

func (l *loader) load(arg string) error {
	if arg == Stdin {
		return l.loadStream("standard input", l.Stdin)
	}
	if scheme, _, isAddress := strings.Cut(arg, "://"); isAddress {
		// Only the scheme is kept for messages, as an address may hold a password.
		return l.read(&input{name: scheme + "://", scheme: strings.ToLower(scheme)})
	}
	file, err := os.Open(arg)
	if err != nil {
		return fileError(arg, err)
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.IsDir() {
		return l.loadStream(arg, file)
	}
	entries, err := file.ReadDir(-1)
	if err != nil {
		return fileError(arg, err)
	}
	in := &input{name: arg, folder: true}
	for _, entry := range entries {
		if !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			in.files = append(in.files, entry.Name())
		}
	}
	slices.Sort(in.files)
	return l.read(in)
}

func (l *loader) loadStream(name string, r io.Reader) error {
	const longestMagic = 8
	buffered := bufio.NewReader(r)
	head, err := buffered.Peek(longestMagic)
	if err != nil && !errors.Is(err, io.EOF) {
		return fileError(name, err)
	}
	return l.read(&input{name: name, head: string(head), stream: buffered})
}

func fileError(name string, err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		err = path.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}

func (l *loader) read(in *input) error {
	for _, k := range kinds() {
		if k.matches(in) {
			return k.read(l, in)
		}
	}
	return l.builder.ReadFile(in.name, in.stream)
}

// readFolder reads the cluster files of a folder, in the order of their names.
func (l *loader) readFolder(in *input) error {
	found := false
	for _, name := range in.files {
		if hasExtension(name, ".yaml", ".yml", ".json") {
			found = true
			if err := l.load(filepath.Join(in.name, name)); err != nil {
				return err
			}
		}
	}
	if found {
		return nil
	}
	if i := slices.IndexFunc(in.files, func(name string) bool { return hasExtension(name, ".xlsx") }); i >= 0 {
		return fmt.Errorf("%s: to read a workbook, name the file itself, such as %s", in.name, filepath.Join(in.name, in.files[i]))
	}
	return fmt.Errorf("%s: the folder holds no cluster file (.yaml, .yml, .json) and no RVTools export (RVTools_tabvInfo.csv)", in.name)
}
