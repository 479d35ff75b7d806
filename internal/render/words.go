package render

import (
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/words"
)

// some writes a list of names, of which a long one ends in a count.
func (p *page) some(names []string, most int) string {
	if p.All {
		return words.Join(names)
	}
	return words.Some(names, most)
}

// sentence gives a capital and a full stop to a clause that starts with a word of Ballast's own.
func sentence(clause string) string {
	r, size := utf8.DecodeRuneInString(clause)
	return string(unicode.ToUpper(r)) + clause[size:] + "."
}

// partitioned holds the services that have several partitions.
type partitioned map[string]bool

func findPartitioned(c *cluster.Cluster) partitioned {
	found := partitioned{}
	for i := range c.Services {
		if s := &c.Services[i]; s.PartitionCount() > 1 {
			found[s.Name] = true
		}
	}
	return found
}

func (p partitioned) name(service string, partition int) string {
	if p[service] {
		return fmt.Sprintf("%s/%d", service, partition)
	}
	return service
}

// replicaName adds the partition to the name of a service that has several.
func (p *page) replicaName(service string, partition int) string {
	if p.partitioned == nil {
		p.partitioned = findPartitioned(p.cluster)
	}
	return p.partitioned.name(service, partition)
}

// reasons gathers names by the reason that they share, in the order of first appearance.
type reasons struct {
	order []string
	names map[string][]string
}

func (r *reasons) add(name, reason string) {
	if r.names == nil {
		r.names = map[string][]string{}
	}
	if r.names[reason] == nil {
		r.order = append(r.order, reason)
	}
	r.names[reason] = append(r.names[reason], name)
}

// How much of a list is shown without --all.
const (
	mostReasons = 10
	mostNames   = 6
)

func (p *page) reasons(r *reasons) {
	shown, left := first(p, r.order, mostReasons)
	for _, reason := range shown {
		p.hang(2, plain.of("•"), plain.of(p.some(r.names[reason], mostNames)+":"), plain.of(reason))
	}
	unnamed := 0
	for _, reason := range r.order[len(r.order)-left:] {
		unnamed += len(r.names[reason])
	}
	if unnamed > 0 {
		p.cut(2, words.Number(unnamed)+" more")
	}
}

func (p *page) bullets(items []string, noun string) {
	shown, left := first(p, items, mostReasons)
	for _, item := range shown {
		p.hang(2, plain.of("•"), plain.of(item))
	}
	p.more(2, left, noun)
}
