// Draws, in an output's frame, the types that a client would draw in the page.
const load = (path) =>
  new Promise((onload) => {
    const src = `https://cdn.jsdelivr.net/npm/${path}`;
    document.head.append(Object.assign(document.createElement("script"), { src, onload }));
  });
const draw = {
  javascript: (element, code) => new Function("element", code)(element),
  latex(element, text) {
    element.textContent = text;
    window.MathJax = { tex: { inlineMath: [["$", "$"], ["\\(", "\\)"]] } };
    load("mathjax@3/es5/tex-svg.js");
  },
  async plotly(element, figure) {
    await load("plotly.js-dist-min");
    Plotly.newPlot(element, figure);
  },
  async vega(element, chart) {
    for (const path of ["vega@6", "vega-lite@6", "vega-embed@7"]) await load(path);
    vegaEmbed(element, chart);
  },
};
