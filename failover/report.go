package failover

import "github.com/ballast/ballast/cluster"

// reportVersion is the version of the JSON that a [Report] marshals to.
const reportVersion = 1

// Verdict answers whether failures are survived.
type Verdict string

// The verdicts. Survives and Fails are both proved.
const (
	Survives Verdict = "survives"
	Unknown  Verdict = "unknown"
	Fails    Verdict = "fails"
)

// Outcome is a verdict with its reasons. Reasons are clauses, with no capital and no full stop.
type Outcome struct {
	Verdict Verdict `json:"verdict"`
	// AnyOrder is set when it is proved that replicas may restart in any order, each on any node
	// where it fits. Otherwise the restart plan may matter.
	AnyOrder bool `json:"anyOrder"`
	// Counterexample is set when the verdict is Fails.
	Counterexample *Counterexample `json:"counterexample,omitempty"`
	// Unknown lists what stands in the way of a proof.
	Unknown []string `json:"unknown"`
	// Advice is one sentence on what to do, unless the verdict is Survives.
	Advice string `json:"advice,omitempty"`
}

// Report is the answer of [Check]. Its outcome is that of the worst group.
type Report struct {
	Version int `json:"version"`
	Reserve int `json:"reserve"`
	Outcome
	// Uncovered lists the services that are not restarted, and so go down with their nodes.
	Uncovered []Uncovered `json:"uncovered"`
	// Degraded lists the partitions that a failure can leave with fewer nodes than replicas.
	Degraded []Degraded `json:"degraded"`
	// Classic is that of the group that does worst in it, if nodes have a memory capacity.
	Classic *Classic `json:"classic,omitempty"`
	Groups  []Group  `json:"groups"`
}

// Group is some nodes that share no workload with the others.
type Group struct {
	Name  string   `json:"name"`
	Nodes []string `json:"nodes"`
	Outcome
	Classic *Classic `json:"classic,omitempty"`
}

// Counterexample is a failure that is proved fatal.
type Counterexample struct {
	Failed []string `json:"failed"`
	// Stranded lists what is left over when the rest has restarted. Another restart plan may strand
	// other replicas, but none strands nothing.
	Stranded  []Stranded `json:"stranded"`
	Shortfall Shortfall  `json:"shortfall"`
}

// Stranded is a replica that cannot restart.
type Stranded struct {
	Service   string `json:"service"`
	Partition int    `json:"partition"`
	Reason    string `json:"reason"`
}

// The causes of a failure that are not placement rules.
const (
	RuleQuorum cluster.Rule = "quorum" // a stateful partition loses its majority, or all its replicas
)

// Shortfall is the rule at fault in a failure and, for capacity, what is missing.
type Shortfall struct {
	Rule   cluster.Rule `json:"rule"`
	Metric string       `json:"metric,omitempty"`
	Amount float64      `json:"amount,omitempty"`
	Text   string       `json:"text"`
}

// Uncovered is a service that the verdict says nothing about.
type Uncovered struct {
	Service string `json:"service"`
	Reason  string `json:"reason"`
}

// Degraded is a partition that would run on fewer replicas than it should have.
type Degraded struct {
	Service   string `json:"service"`
	Partition int    `json:"partition"`
	Replicas  int    `json:"replicas"`
	Wanted    int    `json:"wanted"`
	Reason    string `json:"reason"`
}

// Result is the result of one classic check.
type Result string

// The results of a classic check.
const (
	Pass    Result = "pass"
	Fail    Result = "fail"
	Skipped Result = "skipped"
)

// State sums the classic checks up.
type State string

// The states: OK when any classic check passes.
const (
	OK            State = "ok"
	Overcommitted State = "overcommitted"
)

// Classic holds the four overcommitment checks of System Center VMM, which see only memory.
type Classic struct {
	SlotSimple  Result `json:"slotSimple"`
	SlotFull    Result `json:"slotFull"`
	ProofSimple Result `json:"proofSimple"`
	ProofFull   Result `json:"proofFull"`
	State       State  `json:"state"`
	// Working is set under [Options.Explain].
	Working *Working `json:"working,omitempty"`
}

// Working is the arithmetic of the classic checks. Amounts are of memory.
type Working struct {
	Hosts  []HostWorking `json:"hosts"`
	Simple Sums          `json:"simple"`
	// Sets has a row for each failure set of the full checks, unless they were skipped.
	Sets []SetWorking `json:"sets"`
}

// HostWorking is one host's part in the simple checks.
type HostWorking struct {
	Name       string  `json:"name"`
	Available  float64 `json:"available"`
	UsedSlots  int64   `json:"usedSlots"`
	TotalSlots int64   `json:"totalSlots"`
	HAMemory   float64 `json:"haMemory"`
	Additional float64 `json:"additional"`
}

// Sums holds both sides of the slot check (UsedSlots ≤ Slots) and of the proof (Orphaned ≤ Additional).
type Sums struct {
	// Largest is the largest protected VM, which is the size of a slot.
	Largest    float64 `json:"largest"`
	UsedSlots  int64   `json:"usedSlots"`
	Slots      int64   `json:"slots"`
	Slot       Result  `json:"slot"`
	Orphaned   float64 `json:"orphaned"`
	Additional float64 `json:"additional"`
	Proof      Result  `json:"proof"`
}

// SetWorking is the full checks' working for one failure set.
type SetWorking struct {
	Failed []string `json:"failed"`
	Sums
}

// ToleranceReport is the answer of [Tolerance].
type ToleranceReport struct {
	// Failures is the most nodes whose loss is proved to be survived, whichever they are. It is -1
	// when not even the loss of none is.
	Failures int `json:"failures"`
	// Exact is set when one more failure is proved fatal. Otherwise Failures is a lower bound.
	Exact bool `json:"exact"`
	// Next is the outcome of one more failure.
	Next Outcome `json:"next"`
}

// DomainReport is the answer of [CheckDomains]. Its outcome is that of the worst domain.
type DomainReport struct {
	Outcome
	// Domains is ordered by level, then by path. It is empty when no node names a fault domain.
	Domains []Domain `json:"domains"`
}

// Domain is the outcome of losing one fault domain.
type Domain struct {
	Path string `json:"path"`
	// Level is 1 for the outermost domains.
	Level int      `json:"level"`
	Nodes []string `json:"nodes"`
	Outcome
}

// LossReport is the answer of [CheckLoss].
type LossReport struct {
	Failed []string `json:"failed"`
	Outcome
	// Restarts is the restart plan, promotions first. Under Fails it covers what can restart.
	Restarts  []Restart   `json:"restarts"`
	Degraded  []Degraded  `json:"degraded"`
	Uncovered []Uncovered `json:"uncovered"`
}

// Restart is one step of a restart plan.
type Restart struct {
	Service   string `json:"service"`
	Partition int    `json:"partition"`
	// From is empty for a replica that was missing before the failure.
	From string `json:"from,omitempty"`
	To   string `json:"to"`
	// Promotion is set when nothing starts, but the secondary on To becomes the primary.
	Promotion bool `json:"promotion,omitempty"`
}

// HeadroomReport is the answer of [Headroom].
type HeadroomReport struct {
	// Replicas is how many more are proved to fit with the reserve kept, if placed as in Nodes.
	Replicas int `json:"replicas"`
	// AtMost is proved too: no placement fits more. Exact is set when the two are equal.
	AtMost int  `json:"atMost"`
	Exact  bool `json:"exact"`
	// Unlimited is set when no capacity limits such replicas. The counts then mean nothing.
	Unlimited bool `json:"unlimited"`
	// Nodes says how many of them go on each node.
	Nodes map[string]int `json:"nodes"`
	// Reason says what keeps the count from being higher.
	Reason string `json:"reason"`
}
