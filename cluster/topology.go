package cluster

// Topology is a rule about the domains that one label divides the nodes into. Unlike an [Affinity]
// it is one-sided, and it tells the replicas of one service from each other. It has one of Near,
// Avoid and MaxSkew.
//
// A hard one also guards each arrival, as Kubernetes' scheduler does: no replica starts where it
// would break the rule, even if it breaks it where it is.
type Topology struct {
	Name string
	// Services lists those that the rule binds.
	Services []string
	// Label makes a domain of the nodes that have the same value for it. The default is each node.
	// A node that lacks it is in no domain.
	Label string
	// Near has each replica share its domain with another, of one of these services. While there is
	// none at all, one that is of these services itself may start in any domain.
	Near []string
	// Avoid has no replica share its domain with another, of one of these services.
	Avoid []string
	Spread
	// Strength overrides that of [RuleTopology].
	Strength Strength
}

// Spread keeps replicas out of domains that are too far ahead of the emptiest.
type Spread struct {
	MaxSkew int
	// Counting lists the services whose replicas are counted. The default is those that are bound.
	// With any others, the rule guards arrivals and asks nothing of replicas that are in place.
	Counting []string
	// Over is a constraint that limits the nodes that belong to domains.
	Over string
	// MinDomains takes the emptiest domain to hold nothing while there are fewer than this.
	MinDomains int
	// IgnoreDown leaves out a domain whose nodes are all down, which otherwise counts as empty.
	IgnoreDown bool
}

// Others lists the services that the bound ones are near, avoid or are counted among.
func (t *Topology) Others() []string {
	for _, names := range [...][]string{t.Near, t.Avoid, t.Counting} {
		if len(names) > 0 {
			return names
		}
	}
	return t.Services
}

// TopologyIsHard reports whether a topology rule is hard.
func (s *Settings) TopologyIsHard(t *Topology) bool {
	if t.Strength == StrengthUnset {
		return s.IsHard(RuleTopology)
	}
	return t.Strength == Hard
}

var topologyCodec = present(record(
	key("name", optionalText, func(t *Topology) *string { return &t.Name }),
	key("services", textList, func(t *Topology) *[]string { return &t.Services }),
	key("label", optionalText, func(t *Topology) *string { return &t.Label }),
	key("near", textList, func(t *Topology) *[]string { return &t.Near }),
	key("avoid", textList, func(t *Topology) *[]string { return &t.Avoid }),
	key("maxSkew", omitZero(wholeNumber), func(t *Topology) *int { return &t.MaxSkew }),
	key("counting", textList, func(t *Topology) *[]string { return &t.Counting }),
	key("over", optionalText, func(t *Topology) *string { return &t.Over }),
	key("minDomains", omitZero(wholeNumber), func(t *Topology) *int { return &t.MinDomains }),
	key("ignoreDown", flag, func(t *Topology) *bool { return &t.IgnoreDown }),
	key("strength", enum(Soft), func(t *Topology) *Strength { return &t.Strength }),
))
