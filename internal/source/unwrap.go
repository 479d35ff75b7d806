package source

import "github.com/ballast/ballast/internal/platform"

// Unwrap is for [platform.Unwrap].
func (o overlaid) Unwrap() platform.Platform { return o.Platform }
