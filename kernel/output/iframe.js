// Runs first in an output's frame: it reports the height, and says what could not be loaded.
{
  // No wall, since a frame within this one has them again. See docs/security.md.
  window.RTCPeerConnection = window.webkitRTCPeerConnection = undefined;
  let lack = 0;
  const measure = () => {
    const { scrollHeight, clientHeight, offsetHeight } = document.documentElement;
    const height = scrollHeight > clientHeight ? scrollHeight : offsetHeight;
    return height + innerHeight - clientHeight;
  };
  const report = () => parent.parent.postMessage(measure(), "*");
  // Content that grows with its frame would never fit.
  const follow = () => {
    const before = lack;
    lack = measure() - innerHeight;
    if (lack !== before) report();
  };
  const told = new Set();
  const tell = (url, text) => {
    if (!/^(http|ws)/.test(url) || told.has(new URL(url).host)) return;
    told.add(new URL(url).host);
    const line = document.createElement("pre");
    line.textContent = `[redoubt] ${text(new URL(url).host)}`;
    document.documentElement.append(line);
  };
  addEventListener("message", report);
  addEventListener("resize", follow);
  new ResizeObserver(follow).observe(document.documentElement);
  addEventListener("securitypolicyviolation", ({ blockedURI }) =>
    tell(blockedURI, (host) => `This output may not load from ${host}. See --allow-host.`),
  );
  const onError = ({ target }) =>
    setTimeout(tell, 100, target.src, (host) => `This output could not load from ${host}.`);
  addEventListener("error", onError, true);
}
