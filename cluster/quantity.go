package cluster

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// notation is the way a quantity was written, which must agree within a metric.
type notation uint8

const (
	plainNumber notation = iota // 4096 or 512m
	byteUnits                   // 4Gi, 4 GiB or 4GB
	multiple                    // 4G, which may count bytes or anything else
)

// parseQuantity reads a number and its unit, to the nearest float.
func parseQuantity(text string) (float64, notation, bool) {
	number, unit := splitUnit(text)
	if power, ok := binaryPower(unit); ok {
		v, ok := parseNumber(number)
		return math.Ldexp(v, 10*power), byteUnits, ok
	}
	// Kubernetes' suffixes become an exponent, as multiplying would round twice.
	exponent, how := "", multiple
	switch unit {
	case "":
		how = plainNumber
	case "n", "u", "m":
		exponent, how = "e-"+strconv.Itoa(3+3*strings.Index("mun", unit)), plainNumber
	case "k", "K", "M", "G", "T", "P", "E":
		exponent = "e" + strconv.Itoa(3+3*strings.Index(binaryPrefixes, strings.ToUpper(unit)))
	default:
		return 0, how, false
	}
	v, ok := parseNumber(number + exponent)
	return v, how, ok
}

func splitUnit(text string) (number, unit string) {
	end := strings.LastIndexAny(text, "0123456789.") + 1
	return strings.TrimSpace(text[:end]), strings.TrimSpace(text[end:])
}

// binaryPower returns the power of 1024 that a byte unit, in any letter case, stands for.
func binaryPower(unit string) (int, bool) {
	if unit = strings.ToUpper(unit); unit == "" || unit == "B" {
		return 0, unit == "B"
	}
	power, rest := 1+strings.IndexByte(binaryPrefixes, unit[0]), unit[1:]
	return power, power > 0 && (rest == "I" || rest == "IB" || rest == "B")
}

// parseNumber reads a decimal such as 1.5, 2e3 or 10_000. One too large for a float comes out past
// every limit, and stays finite whatever its unit.
func parseNumber(text string) (float64, bool) {
	if strings.TrimLeft(text, "0123456789.+-eE_") != "" {
		return 0, false
	}
	v, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if v == 0 {
		v = 0 // not -0
	}
	const huge = 1e100
	return max(-huge, min(v, huge)), err == nil || errors.Is(err, strconv.ErrRange)
}

// exactNumber writes a number so that it reads back the same.
func exactNumber(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

// exactBytes writes bytes in the largest unit that leaves a whole number.
func exactBytes(v float64) string {
	unit := "B"
	for i := 0; i < len(binaryPrefixes) && math.Mod(v, 1024) == 0; i++ {
		v, unit = v/1024, binaryPrefixes[i:i+1]+"i"
	}
	return exactNumber(v) + unit
}

// exactPercent writes a share by moving its decimal point, as multiplying would round.
func exactPercent(share float64) string {
	whole, fraction, _ := strings.Cut(exactNumber(share), ".")
	fraction += "00"
	whole = strings.TrimLeft(whole+fraction[:2], "0")
	if whole == "" {
		whole = "0"
	}
	return strings.TrimSuffix(whole+"."+strings.TrimRight(fraction[2:], "0"), ".") + "%"
}
