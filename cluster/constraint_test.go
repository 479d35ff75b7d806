package cluster

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestConstraintMatches(t *testing.T) {
	node := &Node{Name: "07", Type: "large", FaultDomain: "fd:/dc1/r1", Labels: map[string]string{
		"ssd": "True", "cores": "16", "v": "1.10", "k8s.io/zone-a": "eu west", "id": "90071992547409931", "empty": "",
		"ram": "128Gi", "rack": "1B",
	}}
	for text, want := range map[string]bool{
		" ":                                      true,
		"ssd == true":                            true,
		"ssd != TRUE":                            false,
		`ssd == "true"`:                          false,
		"cores > 9":                              true,
		`cores > "9"`:                            true,
		"cores>=16&&cores<=16.0":                 true,
		"cores < 16 || cores > 16":               false,
		"ram >= 64Gi":                            true,
		"rack == 1":                              false,
		"v == 1.1":                               true,
		`v == "1.1"`:                             false,
		"id == 90071992547409932":                false,
		"id < 90071992547409932":                 true,
		"NodeType > 5 || NodeType < 5":           false,
		"NodeType < medium":                      true,
		"NodeType == Large":                      false,
		"NodeName == 07":                         true,
		"NodeName == 7":                          false,
		"FaultDomain == /dc1/r1":                 true,
		"FaultDomain == /dc1":                    false,
		"FaultDomain ^ fd:/dc1/":                 true,
		"FaultDomain ^ /dc1/r1/shelf":            false,
		"FaultDomain !^ /dc":                     true,
		"k8s.io/zone-a == 'eu west'":             true,
		`empty == ""`:                            true,
		"cores == 16 || cores == 1 && v == 9":    true,
		"(cores == 16 || cores == 1) && v == 9":  false,
		"!(cores == 1) && !cores == 2":           true,
		"!(gpu == true)":                         false,
		"gpu != true":                            false,
		"has(ssd) && !has( gpu )":                true,
		"ssd == true || has(gpu) && gpu == a":    true,
		"!has(gpu) && gpu != a":                  true,
		`has(gpu) || gpu == "" || gpu < z`:       false,
		"ssd == true || gpu == true":             false,
		"ssd == true || UpgradeDomain != absent": false,
	} {
		c, err := ParseConstraint(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := c.Matches(node); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}

func TestConstraintLabels(t *testing.T) {
	c, err := ParseConstraint(`b == 1 && (a == 2 || b == 3) && !"c d" == 4`)
	if err != nil || !slices.Equal(c.Labels(), []string{"b", "a", "c d"}) {
		t.Errorf("got %v, %v", c, err)
	}
}

func TestConstraintErrors(t *testing.T) {
	for text, want := range map[string]string{
		"ssd":                      `column 4: expected ==, !=, <, <=, > or >= after "ssd", but the constraint ends`,
		"é = 1":                    `column 3: expected ==, !=, <, <=, > or >= after "é", found "="`,
		"a == ":                    "column 6: expected a value",
		"a == 1 and b == 2":        `column 8: expected && or ||, found "and"`,
		"a == 1 &&":                "column 10: expected a label",
		"a == 1,2":                 `column 7: expected && or ||, found ","`,
		"a == “b”":                 "column 6: expected a value",
		"(a == 1":                  "column 8: expected &&, || or )",
		"a == 'b":                  "column 6: this quote is never closed",
		strings.Repeat("(!", 1e5):  "nested deeper than the limit",
		strings.Repeat("a", 1<<21): "longer than the limit",
	} {
		_, err := ParseConstraint(text)
		wantError(t, err, want)
	}
}

func TestQuoteValueEqualsOnlyItsText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, actual := trickyText.Draw(t, "value"), trickyText.Draw(t, "actual")
		c, err := ParseConstraint(QuoteValue("x"+value) + " == " + QuoteValue(value))
		if err != nil {
			t.Fatal(err)
		}
		for _, label := range []string{value, actual} {
			if got := c.Matches(&Node{Labels: map[string]string{"x" + value: label}}); got != (label == value) {
				t.Fatalf("matching %q gave %t", label, got)
			}
		}
	})
}

func TestDomainPath(t *testing.T) {
	for _, domain := range []string{"/dc1/r1", "dc1/r1/", "fd:/dc1/r1", "FD://dc1//r1"} {
		if got := domainPath(domain); !slices.Equal(got, []string{"dc1", "r1"}) {
			t.Errorf("%s: got %q", domain, got)
		}
	}
}
