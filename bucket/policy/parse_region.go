package policy

import (
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
)

func (p *parser) regions(f field) {
	if f.set() && len(oneOrMany(f)) > bucket.MaxRegions {
		p.fail(f.Line, "regions: has %d entries; the most is %d", len(oneOrMany(f)), bucket.MaxRegions)
	}
	for _, item := range p.some(f) {
		switch region := p.region(item); {
		case region == "":
		case slices.Contains(p.policy.Regions, region):
			p.fail(item.Line, "regions: %q is listed twice", region)
		default:
			p.policy.Regions = append(p.policy.Regions, region)
		}
	}
}

func (p *parser) region(f field) bucket.Region {
	const what = "a region's name as --region gives it, such as milano, or in regions a list such as [milano, roma]"
	name, ok := p.text(f, what)
	if ok && !bucket.Region(name).Valid() {
		p.expected(f, what)
		return ""
	}
	return bucket.Region(name)
}

func (p *parser) home(f field) bucket.Region {
	home, names := p.region(f), regionNames(p.policy.Regions)
	switch near := nearest(string(home), names); {
	case p.policy.Part != "": // The main policy has the list.
	case home == "", slices.Contains(p.policy.Regions, home):
	case len(names) == 0:
		p.fail(f.Line, "home: needs the list of all regions at the top of the policy, such as regions: [%s, milano]", home)
	case near != "":
		p.fail(f.Line, "home: %q is not among the regions (%s); did you mean %q?", home, strings.Join(names, ", "), near)
	default:
		p.fail(f.Line, "home: %q is not among the regions (%s)", home, strings.Join(names, ", "))
	}
	return home
}

func regionNames(regions []bucket.Region) (names []string) {
	for _, r := range regions {
		names = append(names, string(r))
	}
	return names
}

func homeSetting(l *bucket.Limit) setting {
	if l.Home == "" {
		return setting{key: "home", warning: "each region counts by itself from here, starting from what all of them have used"}
	}
	return setting{key: "home", shown: string(l.Home), warning: "what was used moves to " + string(l.Home) +
		"; if the limit had no home, the regions' counts are added up and only the overrides of " + string(l.Home) + " stay"}
}

func diffRegions(before, after *Policy) []Change {
	settings := func(p *Policy) []setting {
		return []setting{{key: "list", shown: strings.Join(slices.Sorted(slices.Values(regionNames(p.Regions))), ", ")}}
	}
	changes := diffSettings("", "", settings(before), settings(after))
	for i := range changes {
		changes[i].Section, changes[i].Text = "regions", strings.TrimPrefix(changes[i].Text, "list: ")
	}
	return changes
}
