"""What MkDocs calls for each page of the site."""

import logging
import re

_CODE = re.compile(r"<code>.*?</code>", re.DOTALL)
_FLAG = re.compile(r"(?<=[\s>])--[a-z][a-z-]*")
_FETCHED = re.compile(r'<(?:script|link|img|iframe)\b[^>]*\b(?:src|href)="((?:https?:)?//[^"]*)')


def on_page_content(html, **_):
    """Browsers would break a line after a flag's hyphens."""
    return _CODE.sub(lambda code: _FLAG.sub(r'<span class="flag">\g<0></span>', code[0]), html)


def on_post_page(html, page, **_):
    """Readers' visits are nobody else's business, and the site must work with no network."""
    for address in _FETCHED.findall(html):
        logging.getLogger("mkdocs.hooks").warning("%s loads %s from another host.", page.file.src_uri, address)
