// What the daily report and the sign-off share.
#let (navy, grey, red, green, amber) = ("#17365d", "#5b6773", "#b3261e", "#1b7040", "#8a5a00").map(rgb)
#let colours = (passed: green, failed: red, missed: red)

#let styled(title, body) = {
  set document(title: title)
  set text(font: ("Libertinus Serif", "DejaVu Sans Mono"), size: 9.5pt, fill: rgb("#1c2530"), hyphenate: false)
  set page(paper: "a4", margin: (x: 16mm, top: 16mm, bottom: 18mm), footer: context text(8pt, grey)[
    #title #h(1fr) Page #counter(page).display() of #counter(page).final().first()
  ])
  set table(
    inset: (left: 0pt, right: 7pt, y: 3.5pt),
    stroke: (_, y) => (bottom: if y == 0 { 0.8pt + navy } else { 0.4pt + rgb("#dfe4ea") }),
  )
  show table.cell.where(y: 0): set text(7.5pt, grey, weight: "bold")
  show heading: set text(12pt, navy)
  body
}

#let verdict(tone, words) = block(
  width: 100%, inset: 9pt, fill: tone.lighten(92%), stroke: (left: 3pt + tone), text(11.5pt, weight: "bold", words),
)
#let hash(value) = text(font: "DejaVu Sans Mono", size: 6.2pt, value)
// In a box of its own, so that right-to-left text does not take its neighbours with it.
#let own(value, most) = {
  let letters = value.clusters()
  let cut = if letters.len() > most { letters.slice(0, most).join() + "…" } else { value }
  let right-to-left = value.contains(regex("^\P{L}*[\p{Arabic}\p{Hebrew}]"))
  set text(dir: rtl) if right-to-left
  box(cut.replace(regex("[\w:]{22}"), found => found.text + "\u{200b}"))
}
