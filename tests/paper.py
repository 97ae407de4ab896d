"""Puts tables and figures into a two-column article, and checks what comes out."""

import re
import subprocess
from xml.etree import ElementTree

ZOOM = 3
# The text block of `article` with `twocolumn` on US letter, in PDF points, and what a digit's box
# or an italic letter may stick out.
LEFT, RIGHT, LEEWAY = 72, 539.3, 1.5
SMALLEST = 6.9  # LaTeX's 7 points are 6.97 of PDF's


def compiled_article(folder, inputs, name="article"):
    """Compile the files, and return the PDF after checking that all fits and can be read."""
    body = "\n".join(rf"Some text.\input{{{path}}}\clearpage" for path in inputs)
    (folder / f"{name}.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,colortbl,graphicx}"
        rf"\pdfpagewidth=\paperwidth\pdfpageheight=\paperheight\begin{{document}}{body}\end{{document}}"
    )
    line = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", f"{name}.tex"]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-3000:]
    assert re.findall(r"(?:Overfull|.*too large|.*multiply defined).*", done.stdout) == []
    pdf = folder / f"{name}.pdf"
    assert _faults(pdf) == []
    fonts = subprocess.run(["pdffonts", pdf], capture_output=True, text=True).stdout.splitlines()[
        2:
    ]
    assert [font for font in fonts if font.split()[-5] != "yes"] == []  # all are embedded
    return pdf


def _faults(pdf):
    line = ["pdftohtml", "-xml", "-i", "-stdout", "-zoom", str(ZOOM), pdf]
    pages = ElementTree.fromstring(subprocess.run(line, capture_output=True, check=True).stdout)
    sizes = {font.get("id"): float(font.get("size")) / ZOOM for font in pages.iter("fontspec")}
    faults = []
    for page in pages.iter("page"):
        for text in page.iter("text"):
            left, width = (float(text.get(key)) / ZOOM for key in ("left", "width"))
            place = f"page {page.get('number')}: {''.join(text.itertext())}"
            if width and sizes[text.get("font")] < SMALLEST:
                faults.append(f"too small, {place}")
            if left < LEFT - LEEWAY or left + width > RIGHT + LEEWAY:
                faults.append(f"in the margin, {place}")
    return faults
