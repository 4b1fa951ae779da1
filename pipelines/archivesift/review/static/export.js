// Reloads the plan when an option changes, so that the count on the Export button matches the options.
"use strict";

for (const control of document.querySelectorAll("[data-updates-list] :is([type=checkbox], [type=radio], select)")) {
  control.addEventListener("change", () => {
    sessionStorage.setItem("focus", control.id);
    control.form.requestSubmit(document.getElementById("update"));
  });
}
document.getElementById(sessionStorage.getItem("focus"))?.focus();
sessionStorage.removeItem("focus");
