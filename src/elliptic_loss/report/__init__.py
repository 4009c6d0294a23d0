"""What a fit, a comparison or an audit found, as sentences and as one HTML page.

A workflow fills in one of the dataclasses in `contents`. `verdicts` puts its conclusion into words, and
`ranking` orders the methods of a comparison. `wording` writes numbers alike on the page and in the terminal.

`pages` renders the templates, with `plots` embedded. Only these two load matplotlib, so import them
where a page is written.
"""
