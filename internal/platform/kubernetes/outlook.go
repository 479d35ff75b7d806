package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ballast/ballast/cluster"
	"github.com/ballast/ballast/internal/rule"
	"github.com/ballast/ballast/plan"
)

// outlook foresees what the scheduler would do. Unlike a plan it rests on nothing but the cluster's
// objects, so no overlay can talk Ballast into an eviction that leads nowhere.
type outlook struct {
	*view
	model *rule.Model
	loads []int64
}

func newOutlook(v *view) (*outlook, error) {
	m, err := rule.Compile(v.Cluster)
	if err != nil {
		return nil, err
	}
	return &outlook{v, m, m.Loads(m.Start)}, nil
}

func (o *outlook) workloadOf(step plan.Step) (*workload, error) {
	w := o.workloads[step.Service]
	switch {
	case step.Action != plan.Move && step.Action != plan.Add:
		return nil, fmt.Errorf("cannot %s a pod of %s: its controller decides how many there are", step.Action, step.Service)
	case w == nil:
		return nil, fmt.Errorf("%s has no pods now", step.Service)
	case len(w.members[0].doubts) > 0:
		return nil, fmt.Errorf("%s has a rule that Ballast cannot model: %s", step.Service, w.members[0].doubts[0])
	case step.Action == plan.Move && w.members[0].unmoved() != movable:
		return nil, fmt.Errorf("%s is not evicted, because %s", step.Service, w.members[0].unmoved())
	}
	return w, nil
}

// pick finds the pod for a step. Of several, one that is not ready is missed least.
func (o *outlook) pick(step plan.Step) (*member, error) {
	w, err := o.workloadOf(step)
	if err != nil {
		return nil, err
	}
	there := slices.DeleteFunc(slices.Clone(w.members), func(m *member) bool { return m.node != step.From })
	if len(there) == 0 {
		return nil, fmt.Errorf("%s has no pod %s now", step.Service, cmp.Or(where(step.From), "pending"))
	}
	return there[max(slices.IndexFunc(there, func(m *member) bool { return m.gated() || m.node != "" && !m.ready }), 0)], nil
}

func where(node string) string {
	if node == "" {
		return ""
	}
	return "on " + node
}

// admits says why the scheduler would not put a pod's replacement, with some load, on a node.
func (o *outlook) admits(p *member, load cluster.Amounts, target string) error {
	m := o.model
	index, err := m.Cluster.NodeIndex(target)
	if err != nil {
		return fmt.Errorf("the node %s is gone", target)
	}
	node, replica := int32(index), o.replicaOf(p)
	switch n := &m.Cluster.Nodes[node]; {
	case !m.Open(node):
		return fmt.Errorf("%s takes no pods: %s", target, cmp.Or(n.Incomplete, "it is cordoned or not ready"))
	case !m.Class(replica).Allows(rule.Spot{Node: node}):
		return errors.New(m.DescribeSite(rule.Constraint, replica, node))
	}
	judge, moved := rule.NewJudge(m), slices.Clone(m.Start)
	moved[replica].Node = node
	for _, group := range m.Partition(replica).Groups {
		g := &m.Groups[group]
		if g.Hard && (g.Topology != nil && !judge.Admits(group, replica, moved.At) ||
			g.Topology == nil && slices.ContainsFunc(p.workload.members, func(other *member) bool { return other.node == target })) {
			return fmt.Errorf("%s is ruled out, as %s", target, m.DescribeGroup(group))
		}
	}
	return o.hasRoom(node, load)
}

func (o *outlook) hasRoom(node int32, load cluster.Amounts) error {
	m := o.model
	for _, name := range slices.Sorted(maps.Keys(load)) {
		metric, known := m.MetricIndex(name)
		if !known || m.Metrics[metric].Amount(m.Row(m.Limit, node)[metric]-m.Row(o.loads, node)[metric]) < load[name] {
			return fmt.Errorf("%s has too little %s left", m.Cluster.Nodes[node].Name, name)
		}
	}
	return nil
}

func (o *outlook) replicaOf(p *member) int32 {
	m := o.model
	partition := m.Partitions[slices.IndexFunc(m.Cluster.Services, func(s cluster.Service) bool { return s.Name == p.workload.name })]
	return partition.First + int32(slices.IndexFunc(m.Start[partition.First:partition.End], func(at rule.Spot) bool {
		return at.Node == rule.Nowhere || m.Cluster.Nodes[at.Node].Name == p.node
	}))
}

func (o *outlook) isDown(name string) bool {
	i, err := o.Cluster.NodeIndex(name)
	return err != nil || o.Cluster.Nodes[i].State == cluster.Down
}

// controller is a ReplicaSet, StatefulSet or ReplicationController.
type controller struct {
	Metadata struct {
		UID               string  `json:"uid"`
		DeletionTimestamp *string `json:"deletionTimestamp"`
	} `json:"metadata"`
	Spec struct {
		Replicas            int       `json:"replicas"`
		Template            podObject `json:"template"`
		PodManagementPolicy string    `json:"podManagementPolicy"`
	} `json:"spec"`
	Status struct {
		Replicas       int         `json:"replicas"`
		ReadyReplicas  int         `json:"readyReplicas"`
		UpdateRevision string      `json:"updateRevision"`
		Conditions     []condition `json:"conditions"`
	} `json:"status"`
}

func (c *client) controllerOf(ctx context.Context, p *pod) (*controller, error) {
	group := "apis/apps/v1"
	if p.owner.Kind == kindController {
		group = "api/v1"
	}
	path := fmt.Sprintf("%s/namespaces/%s/%ss/%s", group, p.Namespace, strings.ToLower(p.owner.Kind), p.owner.Name)
	found, err := fetch[controller](ctx, c, get(path, nil))
	if statusOf(err) == http.StatusNotFound || err == nil && (found.Metadata.UID != p.owner.UID || found.Metadata.DeletionTimestamp != nil) {
		return nil, fmt.Errorf("its %s is gone, so nothing would replace it", p.owner.Kind)
	}
	return found, err
}

// errUnsettled marks what may put itself right in a moment.
var errUnsettled = errors.New("it must wait")

// foresee says why the pod that a controller would make for an evicted one might not reach a target.
func (o *outlook) foresee(p *member, c *controller, target string) error {
	next, err := c.Spec.Template.digest()
	if err != nil {
		return err
	}
	ordered := p.owner.Kind == kindStatefulSet && c.Spec.PodManagementPolicy != "Parallel"
	switch {
	case next.node != "":
		return fmt.Errorf("its replacement would go to %s, which its template names", next.node)
	case len(next.unmodelled) > 0 || len(next.gates) > 0:
		return errors.New("its replacement would wait at a scheduling gate, or have a rule that Ballast cannot model")
	case isTrue(c.Status.Conditions, "ReplicaFailure"):
		return fmt.Errorf("its %s is failing to create pods", p.owner.Kind)
	case p.owner.Kind == kindStatefulSet && p.Labels["controller-revision-hash"] != c.Status.UpdateRevision:
		return errors.New("its StatefulSet has been changed, so an eviction would also update it")
	case c.Status.Replicas > c.Spec.Replicas:
		return fmt.Errorf("%w, as its %s is scaling down", errUnsettled, p.owner.Kind)
	case ordered && c.Status.ReadyReplicas < c.Spec.Replicas:
		return fmt.Errorf("%w, as its StatefulSet has a pod that is not ready", errUnsettled)
	case p.ready && c.Spec.Replicas > 1 && c.Status.ReadyReplicas <= 1:
		return fmt.Errorf("%w, as no other pod of its %s is ready", errUnsettled, p.owner.Kind)
	case !next.within(&p.siting):
		return fmt.Errorf("its %s has other placement rules now than the pod has", p.owner.Kind)
	}
	// Admission may add to a template's requests, and a running pod may have been shrunk.
	load := maps.Clone(p.needs)
	for metric, amount := range next.load {
		load[metric] = max(load[metric], amount)
	}
	return o.admits(p, load, target)
}

// within reports whether a template asks no more of a node than a pod does, to which admission may
// have added. Only someone's edit of a bare ReplicaSet, or a pod that it adopted, makes it otherwise.
func (s *siting) within(pod *siting) bool {
	for key, value := range s.NodeSelector {
		if own, ok := pod.NodeSelector[key]; !ok || own != value {
			return false
		}
	}
	template, own := s.Affinity, pod.Affinity
	return len(s.Spreads) <= len(pod.Spreads) &&
		(template.NodeAffinity == nil || template.NodeAffinity.String() == own.NodeAffinity.String()) &&
		(template.PodAffinity == nil || own.PodAffinity != nil) && (template.PodAntiAffinity == nil || own.PodAntiAffinity != nil)
}

// siblings is the unfinished pods that may have the same controller as one.
func siblings(p *pod, c *controller) collection {
	selector := metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: c.Spec.Template.Metadata.Labels})
	col := collection{kindPod, podsPath(p.Namespace), map[string][]string{"fieldSelector": {unfinished}}}
	if len(c.Spec.Template.Metadata.Labels) > 0 {
		col.selectors.Set("labelSelector", selector)
	}
	return col
}

// overlaps reports whether the scheduler would judge a pod's replacement on a target otherwise while
// the pod is still stopping: it may hold a volume, or count for affinity or anti-affinity.
func (o *outlook) overlaps(p *member, target string) bool {
	from, fromErr := o.Cluster.NodeIndex(p.node)
	to, toErr := o.Cluster.NodeIndex(target)
	if fromErr != nil || toErr != nil {
		return false
	}
	if a := p.Affinity.PodAffinity; len(p.claims) > 0 || a != nil && len(a.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		return true
	}
	a := p.Affinity.PodAntiAffinity
	return a != nil && slices.ContainsFunc(a.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		label := labelName(term.TopologyKey)
		return o.Cluster.Nodes[from].Labels[label] == o.Cluster.Nodes[to].Labels[label]
	})
}
