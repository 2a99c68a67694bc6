package rules

import "testing"

// FuzzParseStages requires that each stage that was accepted moves at least one service.
func FuzzParseStages(f *testing.F) {
	f.Add("1, 10%,+5", uint8(20))
	f.Fuzz(func(t *testing.T, text string, total uint8) {
		stages, err := ParseStages(text)
		if err != nil {
			return
		}
		last := 0
		for before := range int(total) {
			stage, end := stages.at(before, int(total))
			if stage < last || stage > last+1 || end <= before || end > int(total) {
				t.Fatalf("service %d of %d is in stage %d, after stage %d, and that ends at %d", before, total, stage, last, end)
			}
			last = stage
		}
	})
}
