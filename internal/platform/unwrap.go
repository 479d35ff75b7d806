package platform

// Unwrap returns the system itself from under the files that are laid over it, so that it can be
// asked what else it does.
func Unwrap(p Platform) Platform {
	if wrapper, wraps := p.(interface{ Unwrap() Platform }); wraps {
		return wrapper.Unwrap()
	}
	return p
}
