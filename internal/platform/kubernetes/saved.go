// Package kubernetes reads a Kubernetes cluster, live or from saved objects, and moves its pods.
//
// Objects are boiled down to an [inventory] as they stream in, and that becomes the model. A move is
// an eviction whose replacement is held at a scheduling gate, nominated for its target and let go,
// so the scheduler has the last word and the pod's own rules stay as they were.
package kubernetes

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/ballast/ballast/internal/platform"
)

// saveCommand writes all that Ballast reads.
const saveCommand = "kubectl get nodes,pods,namespaces,pv,pvc,pdb,csinodes -A --show-managed-fields -o json"

var errUsedMemory = errors.New("--memory used does not apply to Kubernetes, whose scheduler goes by requests")

// Detect reports whether a file that starts with head holds Kubernetes objects.
func Detect(head []byte) bool {
	// Most files are spared the compiling of patterns.
	if !bytes.Contains(head, []byte("kind")) && !bytes.Contains(head, []byte("metadata")) {
		return false
	}
	const clusterKey, colon = `(version|settings|nodes|services|\$schema)`, `["']?\s*:\s*`
	if regexp.MustCompile(`(?m)(^|\A\s*\{\s*["']?)` + clusterKey + colon).Match(head) {
		return false
	}
	has := func(key string) bool { return regexp.MustCompile(`(?m)(^|[\s{,])["']?` + key).Match(head) }
	return has(`apiVersion`+colon+`["']?([\w.-]+/)?v\d`) && has(`kind`+colon) ||
		has(`kind`+colon+`["']?((Node|Pod)?List|Node|Pod)\b`) ||
		has(`metadata`+colon) && has(`(spec|status)`+colon) && has(`name`+colon)
}

// Read takes saved objects, in JSON or YAML, as one cluster.
func Read(files []platform.File, opts platform.Options) (*platform.Snapshot, error) {
	if opts.UsedMemory {
		return nil, errUsedMemory
	}
	inv := newInventory()
	for _, file := range files {
		if err := inv.readFile(file); err != nil {
			return nil, file.Blame(err)
		}
	}
	place := files[0].Name
	if len(files) > 1 {
		place += " and the other files"
	}
	if len(inv.nodes) == 0 {
		return nil, fmt.Errorf("%s: there are no Nodes among these Kubernetes objects; save them with `%s`", place, saveCommand)
	}
	v, err := inv.view()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", place, err)
	}
	return v.Snapshot, nil
}

func (inv *inventory) readFile(file platform.File) error {
	r, err := file.Open()
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	buffered := bufio.NewReaderSize(r, readSize)
	head, err := buffered.Peek(readSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	s := &stream{inventory: inv}
	if start := strings.Join(strings.Fields(string(head[:min(len(head), 256)])), ""); isJSON(start) {
		err = s.readJSON(buffered)
	} else {
		err = s.readYAML(buffered)
	}
	if err == nil && s.strangers > 0 && s.guessed > 0 {
		return fmt.Errorf("%d of its items have no `kind`, and look like no Node or Pod though others do", s.strangers)
	}
	return err
}

// isJSON tells JSON from YAML in brackets, which seldom quotes its keys.
func isJSON(start string) bool {
	return strings.HasPrefix(start, `{"`) || strings.HasPrefix(start, `[{"`)
}
