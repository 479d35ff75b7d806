package kubernetes

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/ballast/ballast/internal/document"
)

const (
	readSize = 64 << 10
	// largestObject is ten times what etcd stores by default, to allow for indentation.
	largestObject = 16 << 20
)

// stream hands the objects of a file or a reply to an inventory, one at a time.
type stream struct {
	*inventory
	// guessed and strangers count the objects with no kind that were told by their shape, or were not.
	guessed, strangers int
}

type listMeta struct {
	Continue        string `json:"continue"`
	ResourceVersion string `json:"resourceVersion"`
}

// meter counts the lines that a decoder has taken in, and keeps it from buffering without end.
type meter struct {
	io.Reader
	decoder *jsontext.Decoder
	lines   int
	size    int64
}

func (m *meter) Read(p []byte) (int, error) {
	if m.size-m.decoder.InputOffset() > largestObject {
		return 0, fmt.Errorf("an object is larger than the limit of %d MiB", largestObject>>20)
	}
	n, err := m.Reader.Read(p[:min(len(p), readSize)])
	m.lines, m.size = m.lines+bytes.Count(p[:n], []byte{'\n'}), m.size+int64(n)
	return n, err
}

// line is where an error was met: at its own offset if it has one, or else at the decoder's.
func (m *meter) line(err error) int {
	unread := m.decoder.UnreadBuffer()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		unread = unread[min(max(syntax.ByteOffset-m.decoder.InputOffset(), 0), int64(len(unread))):]
	}
	line := 1 + m.lines - bytes.Count(unread, []byte{'\n'})
	if object, ok := errors.AsType[*objectError](err); ok {
		line -= object.linesAfter
	}
	return line
}

// objectError is a fault in an object that has been read to its end.
type objectError struct {
	error
	linesAfter int
}

func (s *stream) readJSON(r io.Reader) error {
	m := &meter{Reader: r}
	m.decoder = jsontext.NewDecoder(m)
	err := s.documents(m.decoder)
	if err == nil {
		return nil
	}
	line := m.line(err)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the JSON is cut short")
	} else if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = fmt.Errorf("invalid JSON: %w", syntax.Err)
	}
	return &document.Error{Line: int32(line), Cause: err.Error()}
}

func (s *stream) documents(d *jsontext.Decoder) error {
	for {
		var err error
		switch d.PeekKind() {
		case '{':
			err = s.listOrObject(d)
		case '[':
			err = s.items(d, "")
		case 'n': // an empty YAML document
			err = d.SkipValue()
		default:
			if _, err = d.ReadToken(); errors.Is(err, io.EOF) {
				return nil
			}
			err = cmp.Or(err, errors.New("expected Kubernetes objects, found plain text"))
		}
		if err != nil {
			return err
		}
	}
}

// listOrObject reads either. Which it is shows only when its items come, or do not.
func (s *stream) listOrObject(d *jsontext.Decoder) error {
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	var kind string
	members, isList := map[string]jsontext.Value{}, false
	for d.PeekKind() != '}' {
		token, err := d.ReadToken()
		if err != nil {
			return err
		}
		switch key := token.String(); {
		case key == "kind" && d.PeekKind() == '"':
			err = json.UnmarshalDecode(d, &kind)
		case key == "items" && d.PeekKind() == '[':
			isList, err = true, s.items(d, strings.TrimSuffix(kind, "List"))
		default:
			var value jsontext.Value
			value, err = d.ReadValue()
			members[key] = value.Clone()
		}
		if err != nil {
			return err
		}
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	if itemKind, ok := strings.CutSuffix(kind, "List"); ok || isList {
		return s.endList(itemKind, members["metadata"])
	}
	raw, err := json.Marshal(members)
	return cmp.Or(err, s.object(raw, kind))
}

func (s *stream) endList(kind string, metadata jsontext.Value) error {
	s.listed[kind] = true
	if len(metadata) == 0 {
		return nil
	}
	var list listMeta
	if err := decode(metadata, &list); err != nil {
		return err
	}
	if list.Continue != "" {
		return errors.New("this is one page of a longer list (it has metadata.continue); save the whole with kubectl get")
	}
	return nil
}

func (s *stream) items(d *jsontext.Decoder, kind string) error {
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	for d.PeekKind() != ']' {
		raw, err := d.ReadValue()
		if err != nil {
			return err
		}
		if err := s.object(raw, kind); err != nil {
			return &objectError{err, bytes.Count(raw, []byte{'\n'})}
		}
	}
	_, err := d.ReadToken()
	return err
}

// object takes one object, of the kind that its list has if that has one.
func (s *stream) object(raw jsontext.Value, kind string) error {
	if raw.Kind() != '{' {
		return errors.New("an item of the list is not an object")
	}
	if kind == "" {
		kind = statedKind(raw)
	}
	if kind == "" {
		if kind = guessKind(raw); kind == "" {
			s.strangers++
			return nil
		}
		s.guessed++
	}
	if kind = properKind(kind); strings.HasSuffix(kind, "List") {
		return fmt.Errorf("a %.40q is inside another list; save each on its own", kind)
	}
	if err := s.add(kind, raw); err != nil {
		var named struct {
			Metadata struct {
				Name string `json:"name"`
			} `json:"metadata"`
		}
		_ = json.Unmarshal(raw, &named) // the name only helps to find the fault
		return fmt.Errorf("%s %.80q: %w", kind, named.Metadata.Name, err)
	}
	return nil
}

// properKind takes pod for Pod, as one that was passed over would leave its node looking emptier.
func properKind(kind string) string {
	for _, known := range [...]string{kindPod, kindNode, kindNamespace, kindVolume, kindClaim, kindBudget, kindCSINode} {
		if strings.EqualFold(strings.TrimSpace(kind), known) {
			return known
		}
	}
	return kind
}

// statedKind reads no further than an object's kind, which comes first or second as a rule.
func statedKind(raw jsontext.Value) (kind string) {
	d := jsontext.NewDecoder(bytes.NewBuffer(raw))
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() == '"' {
		if key, _ := d.ReadToken(); key.String() == "kind" {
			_ = json.UnmarshalDecode(d, &kind) // one that is not text is as good as none
			break
		}
		err = d.SkipValue()
	}
	return kind
}

// guessKind tells an object by fields that only its kind has.
func guessKind(raw jsontext.Value) string {
	var shape struct {
		Spec   map[string]jsontext.Value `json:"spec"`
		Status map[string]jsontext.Value `json:"status"`
	}
	if json.Unmarshal(raw, &shape) != nil {
		return ""
	}
	spec := func(key string) bool { return shape.Spec[key] != nil }
	switch {
	case spec("containers"):
		return kindPod
	case shape.Status["allocatable"] != nil, shape.Status["nodeInfo"] != nil, spec("podCIDR"), spec("providerID"):
		return kindNode
	case spec("accessModes") && spec("capacity"):
		return kindVolume
	case spec("accessModes"):
		return kindClaim
	case spec("minAvailable"), spec("maxUnavailable"):
		return kindBudget
	case spec("finalizers"):
		return kindNamespace
	case spec("drivers"):
		return kindCSINode
	}
	return ""
}

// decode reads an object, and words a fault by its field.
func decode[T any](raw []byte, into *T) error {
	err := json.Unmarshal(raw, into, json.WithUnmarshalers(quantities))
	fault, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := strings.ReplaceAll(strings.TrimPrefix(string(fault.JSONPointer), "/"), "/", ".")
	if errors.Is(err, errQuantity) {
		return fmt.Errorf("%.200q: %w", field, errQuantity)
	}
	return fmt.Errorf("%.200q: expected %s", field, describe(fault.GoType))
}

func describe(t reflect.Type) string {
	switch {
	case t == nil:
	case t.Kind() == reflect.String:
		return "text, in quotes"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Slice:
		return "a list"
	case t.ConvertibleTo(reflect.TypeFor[int]()):
		return "a whole number"
	}
	return "a map of keys and values"
}

var errQuantity = errors.New("expected a quantity that is not negative, such as 500m or 4Gi")

var quantities = json.UnmarshalFunc(func(text []byte, into *resource.Quantity) error {
	// The library works out any power of ten, however long that takes.
	const longest, longestExponent = 64, len(`e-99"`)
	exponent := bytes.IndexAny(text, "eE")
	if len(text) > longest || exponent >= 0 && len(text)-exponent > longestExponent || into.UnmarshalJSON(text) != nil || into.Sign() < 0 {
		return errQuantity
	}
	return nil
})
