"""The steps of a decision, in order: skip, measure, name a tier, choose a tier, judge a tier."""
