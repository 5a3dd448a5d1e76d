;;; A session in Emacs with eglot, after the manual's setup  -*- lexical-binding: t -*-

(require 'eglot)
(setq eglot-sync-connect 120
      eglot-connect-timeout 120
      eglot-confirm-server-edits nil
      make-backup-files nil)

(defun wait-for (what found)
  (with-timeout (120 (error "Timed out waiting for %s" what))
    (while (not (funcall found))
      (accept-process-output nil 0.05))))

(defun go-to (text)
  (goto-char (point-min))
  (search-forward text)
  (goto-char (match-beginning 0)))

(defun send-changes ()
  "Emacs does this when it is idle, which in batch mode it never is."
  (eglot--signal-textDocument/didChange))

(defun take-action (kind title)
  (send-changes)
  (eglot-execute (eglot-current-server)
                 (seq-find (lambda (action) (string-match-p title (plist-get action :title)))
                           (eglot-code-actions (point) (point) kind))))

(find-file "model.onnxtxt")
(run-hooks 'post-command-hook)
(flymake-start)
(wait-for "the error" #'flymake-diagnostics)
(let ((found (car (flymake-diagnostics))))
  (cl-assert (equal (buffer-substring (flymake-diagnostic-beg found) (flymake-diagnostic-end found)) "Reluu")))

(go-to "Reluu")
(take-action "quickfix" "`Relu`")
(go-to "hidden)")
(send-changes)
(let (shown)
  (eglot-hover-eldoc-function (lambda (text &rest _) (setq shown text)))
  (wait-for "the hover" (lambda () shown))
  (cl-assert (string-search "float[batch,3]" shown)))
(eglot-rename "product")
(save-buffer)
(go-to "active")
(take-action "refactor.extract.model" "everything")
(wait-for "the new model" (lambda () (get-buffer "model_part.onnxtxt")))
