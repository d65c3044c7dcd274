"""`BlindSpotDetector` and its parts.

1. Noise model. Each distinct observation is safe or blind, as in pooled Dawid-Skene, and draws its
   own label rate from a beta distribution, so a run of acceptable labels does not overrule its
   neighbours.
2. Classifier. It learns an unbiased estimate of "blind" made from each observation's own labels.
   The default trees may also split on the sum or difference of two features.
3. Joint fit. The held-out score becomes each observation's prior, through a rising link that is
   fitted with the label rates. Steps 2 and 3 run twice. Continuous paths are held out in stretches.
4. Coverage. The prior fades to 0.5 beyond the usual gap between labelled observations, or beyond
   the range of a feature.
5. Both kinds of feedback. A second fit to the exact labels alone is mixed in near those labels, by
   how well it foretells them. It clears regions where mismatches are harmless.
6. Takeovers. EM shares out each takeover's blame by the trees' scores, held out by episode, and
   grows the trees on that blame. Held steps are left out.
"""
