package host

// Versioned starts every format that okenode stores.
type Versioned struct {
	Version int `json:"version"`
}

// SetVersion stamps the format's version.
func (v *Versioned) SetVersion(version int) { v.Version = version }

// V1 is the first version of any format.
var V1 = Versioned{Version: 1}
