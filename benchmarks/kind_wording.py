"""The patterns and words that the model of kinds reads. `fit_kinds` stores them with the fitted weights."""

from archivesift.documents.features.document_types import KINDS
from archivesift.documents.features.kind_evidence import KindWording

_MONTH = "(january|february|march|april|may|june|july|august|september|october|november|december)"

CUES = {
    "an abstract or keywords": r"\b(abstract|key ?words|index terms)\b",
    "a university or institute": r"\b(universit(y|ies)|institute|laboratory|department of)\b",
    "an email address": r"[a-z}]@[a-z]+\.",
    "a journal or conference": r"\b(journal|proceedings|proc\.|conference|symposium|arxiv|preprint|doi)",
    "citations by author": r"\bet al\b|\([a-z]+,? (19|20)\d\d\)",
    "citations by number": r"\[\d{1,3}([,–-] ?\d{1,3})*\]",
    "volumes and pages": r"\b(vol\.|pp\.|no\.) ?\d|\d\(\d+\)[:,] ?\d",
    "a list of references": r"\n(\d+\.? )?(references|bibliography|literature cited|works cited)\s*\n",
    "an author's claims": r"\bwe (show|propose|present|prove|describe|study|find|found|introduce|consider)\b",
    "“this paper”": r"\b(this|our) (paper|article|work|study|note)\b",
    "theorems": r"\b(theorem|lemma|corollary|proposition|proof)\b",
    "results and methods": r"\b(results|methods?|experiments?|analysis|discussion)\b",
    "numbered figures": r"\b(figure|fig\.) ?\d",
    "numbered tables": r"\btable \d",
    "numbered sections": r"\n\d{1,2}(\.\d{1,2})*\.? [a-z]{3}",
    "thanks for funding": r"\b(supported (in part )?by|acknowledge?ments?|grateful|grant no)",
    "a thesis": r"\b(thesis|dissertation|doctor of|partial fulfil)",
    "the word “report”": r"\breport\b",
    "a plan or review": r"\b(annual|strategic|white paper|assessment|evaluation|fiscal year)\b",
    "a summary or findings": r"\b(executive summary|findings|recommendations?|foreword)\b",
    "a table of contents": r"\b(table of contents|contents\s*\n)|\.{6}|(\. ){6}",
    "appendices": r"\b(appendix|annex)\b",
    "who prepared it": r"\b(prepared (by|for)|submitted (by|to)|published by|issued)\b",
    "bullets": r"\n ?[•▪■◦●➢►▶‣·\x{e000}-\x{f8ff}]",
    "a talk": r"\b(outline|thank you|joint work|slides?|presentation|talk|seminar|workshop)\b",
    "slide numbers": r"\b\d{1,3} ?/ ?\d{1,3}\s*\f",
    "page breaks": r"\f",
    "a meeting": r"\b(minutes|meeting|agenda)\b",
    "the business of a meeting": r"\b(call(ed)? to order|adjourn|motion|seconded|roll call|attendees|quorum)",
    "a board or committee": r"\b(committee|board|council|commission|chair(man|person)?)\b",
    "times of day": r"\b\d{1,2}(:\d\d| ?[ap]\.?m\b)",
    "days of the week": r"\b(mon|tues|wednes|thurs|fri|satur|sun)day\b",
    "dates": rf"\b{_MONTH} \d{{1,2}}\b|\b\d{{1,2}}/\d{{1,2}}/\d\d",
    "a greeting or farewell": r"\b(dear [a-z]|sincerely|regards|yours (truly|faithfully))",
    "a memo's headings": r"\bmemo(randum)?\b|\n(to|from|re|cc|subject):",
    "telephone numbers or addresses": r"\b(tel|phone|fax|suite|street|avenue)\b|\d{3}[-) ]+\d{3}-\d{4}",
    "blanks to fill in": r"_{4}|[☐□❑]",
    "a form": r"\b(form|application|questionnaire|survey|checklist)\b",
    "requests to the reader": r"\b(please|signature|applicant|check (one|all|here))\b",
    "labelled fields": r"\n[a-z][a-z /]{2,25}:",
    "questions": r"\?",
    "homework": r"\b(homework|problem set|assignment|worksheet|exercises?|due)\b",
    "an exam": r"\b(exam|midterm|quiz|solutions?|answers?)\b",
    "marks for answers": r"\b\d+ ?(points|pts|marks)\b",
    "tasks for students": r"[.)] (show that|prove|find|compute|explain|suppose|determine|calculate)\b",
    "lettered parts": r"\n ?\(?[a-e]\) ",
    "a course": r"\b(course|lectures?|syllabus|instructor|office hours|class|semester|students?)\b",
    "a term of study": r"\b(fall|spring|winter|autumn|summer),? (19|20)\d\d\b",
    "a manual": r"\b(manual|guide(lines?|ance)?|handbook|tutorial|instructions|specification)\b",
    "steps to follow": r"\b(click|select|install|press|enter|step \d)",
    "a version": r"\b(version|revision|rev\.|release|draft)\b",
    "“you”": r"\byour?\b",
    "“we”": r"\b(we|our)\b",
    "“I”": r"\b(i|my) [a-z]{2}",
    "duties": r"\b(shall|must)\b",
    "legal wording": r"§|\b(pursuant|hereby|whereas|thereof|herein|u\.s\.c|plaintiff|statute)",
    "a law or policy": r"\b(act|order|regulations?|policy|charter|agreement|patent)\b",
    "a proposal": r"\b(proposals?|proposed|principal investigator|objectives?|request)\b",
    "plans for the future": r"\bwill\b",
    "a newsletter": r"\b(newsletter|news|bulletin|magazine|issue|editor)\b",
    "quoted speech": r"[,.][”\"] (said|says)|\bsaid\b|!",
    "a fact sheet or offer": r"\b(fact ?sheet|features|more information|contact us|products?|price)\b",
    "trade marks": r"[®™©]|all rights reserved",
    "web addresses": r"https?:|www\.",
    "sums of money": r"[$£€] ?\d",
    "rows of numbers": r"\d[\d.,%]* +[\d.,%-]+ +[\d.,%-]+",
    "formulas": r"[=∈≤≥∑∫→⊂]",
    "program code": r"[{}]|\(\);|</",
}

NAMES = {
    "paper": (
        "paper, article, thesis, dissertation, preprint, manuscript, proceedings, journal, abstract, essay, thèse, "
        "mémoire, résumé, tesis, resumen, artículo, artigo, resumo, diplomarbeit, masterarbeit, avhandling, "
        "proefschrift"
    ),
    "report": (
        "report, white paper, whitepaper, study, assessment, evaluation, analysis, review, findings, results, audit, "
        "strategy, plan, brief, consultation, executive summary, rapport, étude, bilan, bericht, jahresbericht, "
        "abschlussbericht, studie, gutachten, informe, estudio, relatório, rapporto, relazione, utredning, "
        "jaarverslag"
    ),
    "slides": ("slides, presentation, talk, webinar, keynote, seminar, présentation, vortrag, presentación"),
    "minutes": (
        "minutes, agenda, meeting, hearing, procès-verbal, ordre du jour, compte rendu, protokoll, tagesordnung, "
        "niederschrift, acta, orden del día, verbale, notulen, dagordning"
    ),
    "letter": (
        "letter, memo, memorandum, circular, notice, announcement, dear, invitation, lettre, courrier, circulaire, "
        "objet, rundschreiben, carta, oficio"
    ),
    "form": (
        "form, application, questionnaire, checklist, template, registration, declaration, certificate, affidavit, "
        "ballot, formulaire, demande, formular, antrag, fragebogen, formulario, solicitud, modulo, formulier, "
        "blankett"
    ),
    "coursework": (
        "homework, problem set, assignment, exam, examination, midterm, quiz, syllabus, lecture, lecture notes, "
        "exercises, solutions, handout, worksheet, lesson, course, examen, devoir, exercices, klausur, übung, "
        "vorlesung, ejercicios"
    ),
    "manual": (
        "manual, guide, guidance, guidelines, handbook, tutorial, instructions, specification, howto, playbook, "
        "toolkit, procedures, faq, documentation, standard, manuel, mode d'emploi, handbuch, anleitung, leitfaden, "
        "guía, guia, manuale, handleiding, handbok"
    ),
    "table": (
        "table, balance sheet, budget, financial statements, schedule, list, register, ledger, inventory, statistics, "
        "calendar, timetable, directory, tableau, liste, tabelle, tabla, lista"
    ),
    "newsletter": (
        "newsletter, bulletin, magazine, gazette, news, digest, press release, media release, news release, immediate "
        "release, communiqué, pressemitteilung, boletín, comunicado, nota de prensa, nieuwsbrief, nyhetsbrev, "
        "pressmeddelande"
    ),
    "leaflet": (
        "fact sheet, factsheet, data sheet, datasheet, brochure, flyer, leaflet, pamphlet, infographic, at a glance, "
        "dépliant, fiche, merkblatt, datenblatt, folleto, faktablad"
    ),
    "legal": (
        "act, ordinance, resolution, regulations, bylaws, by-laws, charter, policy, agreement, contract, terms and "
        "conditions, license, licence, patent, executive order, decree, directive, constitution, loi, décret, arrêté, "
        "règlement, statuts, gesetz, verordnung, satzung, ley, decreto, reglamento, stadgar"
    ),
    "proposal": (
        "proposal, tender, bid, statement of work, change request, prospectus, appel d'offres, propuesta, proposta"
    ),
}
"""What a document of each kind is called, in English and in several other European languages."""
PHRASES = {
    "paper": (
        "abstract, keywords, et al, this paper, we propose, we show, we present, we prove, we find, we use, we "
        "consider, our results, our approach, related work, previous work, future work, the literature, hypothesis, "
        "experiments, empirical, proceedings of, journal of, university press, corresponding author, the authors, "
        "anonymous, in section, in contrast, moreover, furthermore, hence, respectively, suggest that, consistent "
        "with, to our knowledge, shown in figure, acknowledgments, acknowledgements, references, doi, conclusion, "
        "discussion"
    ),
    "report": (
        "this report, this study, the study, executive summary, findings, key findings, recommendations, we "
        "recommend, lessons learned, methodology, background, conclusions, prepared for, prepared by, foreword, "
        "stakeholders, evaluation, assessment, evidence, outcomes, impact, progress, achievements, challenges, "
        "trends, indicators, baseline, estimated, respondents, interviews, survey, sample, statistically, "
        "significant, percent, per cent, on average, compared to, compared with, found that, showed that, increased, "
        "decreased, likely to, the data, analysis, results, were collected, was conducted"
    ),
    "slides": (
        "outline, thank you, thanks, questions, joint work, this talk, slide, slides, takeaways, motivation, "
        "overview, next steps, demo, cont'd, backup"
    ),
    "minutes": (
        "call to order, called to order, roll call, approval of, minutes of, motion, moved by, seconded, motion "
        "carried, carried, unanimously, adjourned, adjournment, quorum, old business, new business, unfinished "
        "business, public comment, pledge of allegiance, apologies, attendees, in attendance, absent, next meeting, "
        "action items, any other business, matters arising, the chair, regular meeting, special meeting, closed "
        "session, ayes, nays, it was agreed"
    ),
    "letter": (
        "dear, sincerely, yours faithfully, yours truly, regards, i am writing, we are writing, your letter, "
        "enclosed, enclosure, enclosures, attached, cc, memorandum, this memorandum, this letter, this circular, this "
        "notice, to whom it may concern, thank you for, do not hesitate, if you have any questions, please contact, "
        "please note, inform you, with effect from, on behalf of, our ref, your ref, look forward, madame, monsieur, "
        "sehr geehrte"
    ),
    "form": (
        "signature, applicant, date of birth, first name, last name, full name, surname, print name, zip code, postal "
        "code, email address, phone number, please complete, please specify, please tick, please provide, please "
        "describe, please indicate, check one, all that apply, if yes, if no, yes no, if applicable, office use, "
        "official use, i certify, i declare, i hereby, i agree, this form, completed form, return to, block letters"
    ),
    "coursework": (
        "homework, problem set, due date, exam, midterm, quiz, points, show that, prove that, show your work, your "
        "answer, your answers, justify, explain why, hint, exercise, solution, instructor, office hours, textbook, "
        "grading, grade, prerequisites, lecture, semester, this course, in class, students will, calculator, true or "
        "false, extra credit, hand in, turn in"
    ),
    "manual": (
        "this guide, this manual, this document, this section, this specification, this guidance, how to, click, "
        "select, install, configure, step 1, step 2, you can, you should, you must, you will need, make sure, be sure "
        "to, note that, see section, refer to, troubleshooting, getting started, default, optional, must be, should "
        "be, must not, should not, best practices, intended audience, revision history, warning, syntax, parameter"
    ),
    "table": (
        "total, subtotal, grand total, balance, amount, year to date, ytd, revenues, expenditures, expenses, "
        "liabilities, assets, actual, budget, quantity, qty, n/a, account, fund"
    ),
    "newsletter": (
        "newsletter, this issue, next issue, last issue, editor, subscribe, unsubscribe, upcoming events, save the "
        "date, congratulations, welcome to, spotlight, continued on page, read more, we are pleased, is pleased to, "
        "excited, announced, today announced, announces, said, says, spokesperson, press release, immediate release, "
        "media contact, press contact, media enquiries, notes to editors, last month, this month, this year, join us, "
        "our members, volunteers"
    ),
    "leaflet": (
        "fact sheet, more information, learn more, find out, did you know, visit, call us, contact us, toll free, "
        "features, benefits, easy to, free, sign up, your, available, trademarks, specifications, subject to change, "
        "what is, what you, tips, today, don't, get started"
    ),
    "legal": (
        "shall, shall not, shall be, hereby, whereas, pursuant to, thereof, herein, hereinafter, notwithstanding, in "
        "accordance with, subject to, provided that, be it resolved, be it ordained, enacted, amended, repealed, "
        "subsection, the parties, this agreement, this policy, this ordinance, this act, liable, penalty, effective "
        "date, definitions, witness"
    ),
    "proposal": (
        "this proposal, we propose to, proposed, proposed change, proposed work, we will, we plan to, we intend to, "
        "we aim to, will be used, principal investigator, specific aims, objectives, deliverables, milestones, "
        "timeline, work plan, justification, estimated cost, funding requested, expected outcomes, sponsor, submitted "
        "to"
    ),
}
"""The stock phrases of each kind."""

WORDINGS = [
    KindWording(NAMES[kind].split(", "), PHRASES[kind].split(", ")) if kind in NAMES else KindWording([], [])
    for kind in KINDS
]
