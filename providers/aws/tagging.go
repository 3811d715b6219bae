package aws

import "github.com/multiccm/multiccm/providers"

var _ providers.TagProvider = (*backend)(nil)

func (b *backend) Tagger() (providers.Tagger, bool) { return b.tagger, b.tagger.Configured() }
