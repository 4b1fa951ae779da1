// Checks a form with files before it is sent, and shows an error in the form, which so retains its files and text.
// A form with a [data-upload-progress] region is sent from here, with progress. Every form works without this script.
"use strict";

for (const form of document.querySelectorAll("form[enctype='multipart/form-data']")) {
  const region = form.querySelector("[data-upload-progress]");
  const action = form.getAttribute("action");
  const notice = Object.assign(document.createElement("p"), { className: "notice error", role: "alert" });
  const connectionError = "Nothing was added, because the connection to the server failed. Try again.";
  let isBusy = false;
  let isChecked = false;

  const showError = (...content) => {
    notice.replaceChildren(...content);
    form.append(notice);
  };

  const showResponseError = (status, html) => {
    if (status === 401) {
      const link = Object.assign(document.createElement("a"), { href: "/", target: "_blank" });
      link.append("Sign in again");
      return showError("You were signed out. ", link, " in another tab, and then send this form again.");
    }
    const error = new DOMParser().parseFromString(html, "text/html").querySelector("main .notice.error");
    showError(error?.textContent ?? `Nothing was added. The server answered with the status ${status}.`);
  };

  const checkUpload = async () => {
    const files = [...new FormData(form).values()].filter((value) => value instanceof File);
    const body = new URLSearchParams({
      path: action,
      corpus: form.elements.corpus?.value ?? "",
      names: files.map((file) => file.name).join("/"),
      size_bytes: files.reduce((total, file) => total + file.size, 0),
    });
    const response = await fetch("/upload-check", { method: "POST", body });
    if (!response.ok) showResponseError(response.status, await response.text());
    return response.ok;
  };

  // fetch() reports no upload progress.
  const sendWithProgress = () => {
    const request = new XMLHttpRequest();
    const [bar, status, cancelButton] = region.querySelectorAll("progress, span, button");
    const formatMegabytes = (bytes) => Math.round(bytes / 1e6).toLocaleString("en");
    request.upload.onprogress = ({ loaded, total }) => {
      bar.value = loaded / total;
      status.textContent = `Sent ${formatMegabytes(loaded)} of ${formatMegabytes(total)} MB. Keep this page open.`;
    };
    request.upload.onload = () => (cancelButton.hidden = true);
    request.onerror = () => showError(connectionError);
    request.onloadend = () => {
      window.onbeforeunload = null;
      isBusy = false;
      region.hidden = true;
      if (request.status === 200) location.assign(request.responseURL);
      else if (request.status) showResponseError(request.status, request.responseText);
    };
    cancelButton.onclick = () => request.abort();
    window.onbeforeunload = (event) => event.preventDefault();
    isBusy = true;
    region.hidden = cancelButton.hidden = false;
    request.open("POST", action);
    request.send(new FormData(form));
  };

  form.addEventListener("submit", async (event) => {
    if (isChecked) return;
    event.preventDefault();
    event.stopPropagation();
    if (isBusy) return;
    isBusy = true;
    notice.remove();
    const isAccepted = await checkUpload().catch(() => showError(connectionError));
    isBusy = false;
    if (!isAccepted) return;
    if (region) return sendWithProgress();
    isChecked = true;
    form.requestSubmit(event.submitter);
    isChecked = false;
  });
}
