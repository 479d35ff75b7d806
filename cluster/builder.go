package cluster

import (
	"errors"
	"io"
)

// Builder merges sources into one cluster. Its zero value is ready to use.
type Builder struct{ only *Cluster }

// ReadFile adds a cluster file.
func (*Builder) ReadFile(string, io.Reader) error { return errors.ErrUnsupported }

// Add adds an importer's result.
func (b *Builder) Add(_ string, c *Cluster) error { b.only = c; return nil }

// Build returns the merged cluster.
func (b *Builder) Build() (*Cluster, error) { return b.only, b.only.Validate() }

// Parse reads one cluster file.
func Parse(string, []byte) (*Cluster, error) { return nil, errors.ErrUnsupported }

// WriteYAML writes the cluster file as YAML.
func (*Cluster) WriteYAML(io.Writer) error { return errors.ErrUnsupported }

// WriteJSON writes the cluster file as JSON.
func (*Cluster) WriteJSON(io.Writer) error { return errors.ErrUnsupported }

// Schema returns the JSON Schema of the cluster file.
func Schema() []byte { return nil }
