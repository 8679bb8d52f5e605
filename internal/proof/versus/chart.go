package main

import (
	"fmt"
	"html"
	"io"
	"math"
)

// writeChart draws each ratio as a bar from 1x, on a logarithmic scale. It has no
// background, and its colours are mid-tones that show on white and on black.
func (r *report) writeChart(w io.Writer) {
	const (
		width, left, right = 760, 150, 470
		top, step          = 62, 26
		columns            = `<text x="630" y="%[1]d" text-anchor="end">%[2]s</text><text x="750" y="%[1]d" text-anchor="end">%[3]s</text>` + "\n"
	)
	rows := r.compared()
	low, high := 0.0, 1.0 // powers of ten
	for _, row := range rows {
		power := math.Log10(row.ratio())
		low, high = min(low, math.Floor(power)), max(high, math.Ceil(power))
	}
	x := func(power float64) float64 { return left + (right-left)*(power-low)/(high-low) }
	bottom := top + step*len(rows)
	title := html.EscapeString("How many times better logdirs does (" + setting() + ")")

	fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img"`+
		` font-family="system-ui, sans-serif" font-size="13" fill="#757d87">`+"\n", width, bottom+26)
	fmt.Fprintf(w, `<title>%[1]s</title>`+"\n"+`<text x="10" y="24" font-size="15" font-weight="600">%[1]s</text>`+"\n", title)
	fmt.Fprintf(w, `<g font-weight="600">`+columns+"</g>\n", top-8, ours, kafka)
	for power := low; power <= high; power++ {
		fmt.Fprintf(w, `<path d="M%.1[1]f %[2]dV%[3]d" stroke="#757d87" stroke-opacity=".35"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%[5]gx</text>`+"\n",
			x(power), top, bottom, bottom+16, math.Pow(10, power))
	}
	for i, row := range rows {
		y, colour := top+step*i, "#2f81f7"
		start, end := x(0), x(math.Log10(row.ratio()))
		if end < start {
			start, end, colour = end, start, "#db6d28"
		}
		fmt.Fprintf(w, `<text x="10" y="%d">%s</text>`, y+18, row.label())
		fmt.Fprintf(w, `<g fill="%s"><rect x="%.1f" y="%d" width="%.1f" height="16" rx="2"/><text x="%.1f" y="%d" font-weight="600">%sx</text></g>`,
			colour, start, y+5, end-start, end+6, y+18, figure(row.ratio()))
		var medians [sides]string
		for s := range sides {
			medians[s] = row.text(s)
			if row.gaveUp[s] && len(row.samples[s]) == 1 {
				medians[s] = "over " + medians[s]
			}
		}
		fmt.Fprintf(w, columns, y+18, medians[ours], medians[kafka])
	}
	fmt.Fprintln(w, "</svg>")
}
