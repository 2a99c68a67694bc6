package postgresql

import (
	_ "embed"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file reads a value as PostgreSQL does. A test compares the two on generated values.

// settingType is the type, unit and range of a setting.
type settingType interface {
	accepts(text string) bool
	// form completes the sentence "It must be ...".
	form() string
}

// unit is what a bare number counts, and what else a value may be given in.
type unit struct {
	// name is that of a bare number's unit, and size its worth in the smallest of scale.
	name  string
	size  float64
	scale []suffix
}

// suffix is a unit that a value may name. A scale has the largest first.
type suffix struct {
	name string
	size float64
}

var (
	memoryScale = []suffix{{"TB", 1 << 40}, {"GB", 1 << 30}, {"MB", 1 << 20}, {"kB", 1 << 10}, {"B", 1}}
	timeScale   = []suffix{{"d", 86400e6}, {"h", 3600e6}, {"min", 60e6}, {"s", 1e6}, {"ms", 1e3}, {"us", 1}}

	plain        = unit{size: 1}
	kilobytes    = unit{"kB", 1 << 10, memoryScale}
	blocks       = unit{"blocks of 8kB", 8 << 10, memoryScale}
	milliseconds = unit{"ms", 1e3, timeScale}
	seconds      = unit{"s", 1e6, timeScale}
)

// convert turns an amount of the named suffix into the unit. A fraction is first rounded to the next smaller suffix.
func (u unit) convert(amount float64, name string) (float64, bool) {
	if name == "" {
		return amount, true
	}
	i := slices.IndexFunc(u.scale, func(s suffix) bool { return s.name == name })
	if i < 0 {
		return 0, false
	}
	value := amount * (u.scale[i].size / u.size)
	if i+1 < len(u.scale) {
		step := u.scale[i+1].size / u.size
		value = math.RoundToEven(value/step) * step
	}
	return value, true
}

// show writes a value with the largest suffix that leaves it whole.
func (u unit) show(value float64) string {
	for _, s := range u.scale {
		if amount := value * u.size / s.size; value > 0 && amount == math.Trunc(amount) {
			return strconv.FormatFloat(amount, 'f', -1, 64) + s.name
		}
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}

func (u unit) describe(noun string, least, most float64) string {
	form := fmt.Sprintf("%s from %s to %s", noun, u.show(least), u.show(most))
	if most == math.MaxFloat64 {
		form = fmt.Sprintf("%s from %s up", noun, u.show(least))
	}
	if len(u.scale) == 0 {
		return form
	}
	var names []string
	for _, s := range slices.Backward(u.scale) {
		names = append(names, s.name)
	}
	return fmt.Sprintf("%s, in %s or with one of the case-sensitive units %s", form, u.name, strings.Join(names, ", "))
}

const (
	decimalNumber = `[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?`
	hexNumber     = `[+-]?0[xX][0-9a-fA-F]+(?:\.[0-9a-fA-F]*)?`
)

var (
	quantity = regexp.MustCompile(`^ *(` + hexNumber + `|` + decimalNumber + `) *([A-Za-z]*) *$`)
	// In an integer setting, a leading zero makes a number octal, and a sign or a space must be followed by a digit.
	octal     = regexp.MustCompile(`^[+-]?0[0-7]*$`)
	notNumber = regexp.MustCompile(`^ *[+-]?0[0-7]*[89]|^[ +-]+\.`)
)

// parseQuantity returns a value in the unit.
func (u unit) parseQuantity(text string, whole bool) (float64, bool) {
	match := quantity.FindStringSubmatch(text)
	if match == nil || whole && notNumber.MatchString(text) {
		return 0, false
	}
	if strings.ContainsAny(match[1], "xX") {
		// Go reads a hexadecimal fraction only with an exponent.
		match[1] += "p0"
	} else if whole && octal.MatchString(match[1]) {
		number, err := strconv.ParseInt(match[1], 0, 64)
		value, known := u.convert(float64(number), match[2])
		return value, known && err == nil
	}
	number, err := strconv.ParseFloat(match[1], 64)
	value, known := u.convert(number, match[2])
	// Go takes a number that is too close to zero for 0, and C refuses it.
	mantissa, _, _ := strings.Cut(strings.ToLower(match[1]), "e")
	underflows := math.Abs(number) < 0x1p-1022 && strings.ContainsAny(mantissa, "123456789")
	return value, known && err == nil && !underflows
}

type integer struct {
	unit        unit
	least, most float64
}

func (i integer) parse(text string) (int64, bool) {
	value, ok := i.unit.parseQuantity(text, true)
	value = math.RoundToEven(value)
	return int64(value), ok && i.least <= value && value <= i.most
}

func (i integer) accepts(text string) bool {
	_, ok := i.parse(text)
	return ok
}

func (i integer) form() string { return i.unit.describe("a whole number", i.least, i.most) }

type decimal integer

func (d decimal) accepts(text string) bool {
	value, ok := d.unit.parseQuantity(text, false)
	return ok && d.least <= value && value <= d.most
}

func (d decimal) form() string { return d.unit.describe("a number", d.least, d.most) }

type boolean struct{}

// accepts also takes any start of a word that is not the start of another.
func (boolean) accepts(text string) bool {
	text = strings.ToLower(text)
	return text != "" && text != "o" &&
		slices.ContainsFunc([]string{"true", "false", "yes", "no", "on", "off", "1", "0"}, func(word string) bool { return strings.HasPrefix(word, text) })
}

func (boolean) form() string { return "on or off" }

type enum struct {
	values, aliases []string
}

func (e enum) accepts(text string) bool {
	return slices.Contains(slices.Concat(e.values, e.aliases), strings.ToLower(text))
}

func (e enum) form() string { return "one of " + strings.Join(e.values, ", ") }

// zoneNames are the names in Debian's package tzdata, which the images have. It lacks old ones such as US/Eastern.
//
//go:embed timezones.txt
var zoneNames string

// offsetZone is a number of hours, or a POSIX zone such as UTC+3.
var offsetZone = regexp.MustCompile(`^(?:[+-]?[0-9]{1,2}\.[0-9]{1,2}|[A-Za-z]{0,6}[+-]?[0-9]{1,2}(?::[0-5][0-9])?|[A-Za-z]{3,6}[+-]?[0-9]{1,2}[A-Za-z]{3,6})$`)

type timeZone struct{}

func (timeZone) accepts(text string) bool {
	return offsetZone.MatchString(text) || slices.ContainsFunc(strings.Fields(zoneNames), func(name string) bool { return strings.EqualFold(name, text) })
}

func (timeZone) form() string {
	return "the current name of a zone in the tz database, such as UTC, Asia/Shanghai or America/New_York"
}
