package instance

import (
	"cmp"
	"fmt"
	"regexp"

	"okenode/probes/settings"
)

// ShapeFromMetadata is the source of an instance.shape that the metadata service has supplied.
const ShapeFromMetadata = "metadata shape"

var wholeShapeName = regexp.MustCompile(`(?i)^(BM|VM)\.[\w.-]+$`)

// Validate normalises the instance section, and reports its mistakes.
// It accepts a shape that is newer than okenode's table.
func (s *Settings) Validate(c *settings.Collector) {
	const key = "instance.shape"
	c.Parse(key, &s.Shape, func(text string) (string, error) {
		if wholeShapeName.MatchString(text) || c.Sources[key] == ShapeFromMetadata {
			return ShapeNamed(text).Name, nil
		}
		var names []string
		for _, shape := range Shapes() {
			names = append(names, shape.Name)
		}
		example := cmp.Or(settings.Nearest("BM.GPU."+text+".8", names), "BM.GPU.H100.8")
		return "", fmt.Errorf("%.40q is not a shape's name; write it whole, such as %s", text, example)
	})
}
