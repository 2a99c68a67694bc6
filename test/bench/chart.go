package main

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/servicehub/servicehub/test/bench/results"
)

// bars are drawn as the CRD's cost over the hub's.
var bars = []struct {
	label, key string
	inverse    bool
}{
	{"List one Project's planes", "project_list_speedup", false},
	{"List all planes", "full_list_speedup", false},
	{"Write a plane with its status", "write_speedup", false},
	{"Memory", "memory_ratio", true},
	{"Create, without a status", "bare_create_speedup", false},
	{"List one Project's, namespaced CRD", "namespaced_crd_list_speedup", false},
	{"Get one plane", "get_slowdown", true},
}

// drawChart writes an SVG of the comparison with the CRD.
func drawChart(out io.Writer, path string) error {
	values, err := results.Read(path)
	if err != nil {
		return err
	}
	factors, longest := make([]float64, len(bars)), 1.0
	for i, bar := range bars {
		if factors[i] = values[bar.key]; factors[i] <= 0 {
			return fmt.Errorf("%s has no %s: run make bench first", path, bar.key)
		}
		if bar.inverse {
			factors[i] = 1 / factors[i]
		}
		longest = math.Max(longest, factors[i])
	}

	const width, left, top, row, span = 720, 260, 44, 28, 400.0
	bottom := top + row*len(bars)
	var svg strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`, width, bottom+row)
	line(`<rect width="100%%" height="100%%" fill="white"/>`)
	line(`<text x="12" y="24" font-weight="bold">The CRD's cost over the hub's, at %d planes. Longer is better for the hub.</text>`, apiPlanes)
	for i, bar := range bars {
		y, length, colour := top+row*i, span*factors[i]/longest, "#2b6cb0"
		if factors[i] < 1 {
			colour = "#c05621"
		}
		line(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+14, bar.label)
		line(`<rect x="%d" y="%d" width="%.0f" height="20" fill="%s"/>`, left, y, length, colour)
		line(`<text x="%.0f" y="%d">%.2f×</text>`, left+math.Max(length, span/longest)+6, y+14, factors[i])
	}
	even := left + span/longest
	line(`<path d="M%.0f %dV%d" stroke="black" stroke-dasharray="3"/>`, even, top-6, bottom)
	line(`<text x="%.0f" y="%d" text-anchor="middle">even</text>`, even, bottom+14)
	line(`</svg>`)
	_, err = io.WriteString(out, svg.String())
	return err
}
