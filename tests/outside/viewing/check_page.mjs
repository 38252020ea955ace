// Uses the pages of `view` in Chromium, with no network.
// usage: node check_page.mjs FOLDER PLAYWRIGHT_DIR
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { createRequire } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";

const [folder, playwright] = process.argv.slice(2);
const { chromium } = createRequire(path.resolve(playwright, "package.json"))("playwright-core");
const browser = await chromium.launch({
  executablePath: execSync("command -v chromium").toString().trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"],
});

// Fails on any message, script error, dialog or request besides the page's own.
async function use(name, colorScheme, actions) {
  const [page, faults] = [await browser.newPage({ colorScheme }), []];
  const url = pathToFileURL(path.join(folder, name)).href;
  page.on("console", (message) => faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => (faults.push(`dialog: ${dialog.message()}`), dialog.dismiss()));
  page.on("request", (request) => request.url() === url || faults.push(request.url()));
  await page.goto(url);
  await actions(page, (selector) => page.locator(selector).allTextContents());
  assert.deepEqual(faults, []);
}

// The contrast of text against its background, as WCAG defines it.
function contrast(element) {
  const luminance = (colour) => {
    const [r, g, b] = colour.match(/[\d.]+/g).map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  let back = element;
  while (getComputedStyle(back).backgroundColor === "rgba(0, 0, 0, 0)") back = back.parentElement;
  const pair = [getComputedStyle(element).color, getComputedStyle(back).backgroundColor].map(luminance);
  return { ratio: Math.max(...pair) / Math.min(...pair), isDark: pair[1] < pair[0] };
}

try {
  for (const scheme of ["light", "dark"]) {
    await use("specimen.html", scheme, async (page, texts) => {
      const flush = "flush[</script><img src=x onerror=alert(1)>;\\n 7]";
      const names = () => texts("#table td:first-child");
      assert.equal((await names())[0], "main");
      await page.click("th[data-key=name]");
      assert.deepEqual(await names(), ["fetch", flush, "main", "parse", "request"]);
      await page.click("th[data-key=wall]");
      assert.deepEqual((await names()).slice(0, 2), ["request", "fetch"]);
      await page.click("th[data-key=wall]");
      assert.equal((await names())[0], "main");

      await page.fill("#search", "FET");
      assert.deepEqual(await texts("#table td:nth-child(-n+2)"), ["fetch", "2"]);
      assert.deepEqual(await texts("#detail figcaption"), ["Wall time", "Wall time over the run", "Interval between starts"]);
      await page.fill("#search", "nothing");
      assert.deepEqual([await names(), await texts("#table-note")], [[], ["No section matches. "]]);
      await page.fill("#search", "");
      await page.click("#table tr:has-text('parse')");
      assert.match((await texts("#detail h3"))[0], /^parse specimen, examples\/specimen.rs:\d+$/);

      const frame = (name) => page.locator(`#frames [title^="${name}:"]`);
      const share = async (name) => ((await frame(name).boundingBox()).width / (await frame("all").boundingBox()).width).toFixed(2);
      assert.equal(await share("parse"), (10 / 60).toFixed(2));
      await frame("request").click();
      assert.deepEqual([await share("request"), await share("parse")], ["1.00", (10 / 14).toFixed(2)]);
      await page.check("[value=wall]");
      assert.equal(await share("fetch"), (40 / 60).toFixed(2));
      await frame("all").click();
      assert.equal(await share("fetch"), (40 / 70).toFixed(2));

      assert.deepEqual(await texts("#counters > .charts figure p"), ["1,024 B at the end", "0.25 at the end"]);
      assert.match((await texts("#open td.left"))[0], /^note=<\/script><img/);
      assert.equal(await page.locator("img").count(), 0);
      for (const element of await page.locator("h1, td, th, .quiet, a, #frames button").all()) {
        const { ratio, isDark } = await element.evaluate(contrast);
        assert.ok(ratio >= 4.5 && isDark === (scheme === "dark"), `${await element.textContent()}: ${ratio}`);
      }
    });
  }

  await use("shop.html", "light", async (page, texts) => {
    assert.match((await texts("#facts"))[0], /7,000 calls in 6 sections$/);
    assert.equal((await texts(".waterfall td:first-child")).filter((text) => text.startsWith("query table=")).length, 2);
    for (const row of await page.locator("#table tbody tr").all()) {
      await row.click();
      assert.equal(await page.locator("#detail svg").count(), 3);
    }
  });
} finally {
  await browser.close();
}
