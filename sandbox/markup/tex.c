#include "sandbox/markup/tex.h"

#include <ctype.h>

/* No command this short acts beyond its formula. */
#define SHORT_NAME 2

/* Those of TeX, LaTeX and the AMS packages that only draw. Case does not matter. */
static const char COMMANDS[] =
    /* Letters */
    "alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa varkappa lambda "
    "omicron varpi rho varrho sigma varsigma tau upsilon phi varphi chi psi omega digamma aleph "
    "beth hbar hslash ell imath jmath partial nabla infty emptyset varnothing "
    /* Operators */
    "sum prod coprod int iint iiint oint bigcup bigcap bigvee bigwedge bigoplus bigotimes bigodot "
    "bigsqcup times div cdot circ bullet ast star cap cup vee wedge land lor lnot neg setminus "
    "oplus ominus otimes oslash odot uplus sqcap sqcup dagger ddagger diamond veebar barwedge "
    "ltimes rtimes triangle triangleleft triangleright bigtriangleup bigtriangledown forall exists "
    "nexists top bot angle prime surd square blacksquare box checkmark complement "
    /* Relations and arrows */
    "leq geq neq leqslant geqslant nleq ngeq lesssim gtrsim approx approxeq sim nsim simeq cong "
    "ncong equiv propto asymp doteq triangleq prec succ preceq succeq subset supset subseteq "
    "supseteq subsetneq supsetneq nsubseteq sqsubseteq sqsupseteq notin not mid nmid parallel perp "
    "vdash dashv models therefore because gets mapsto longmapsto implies impliedby iff leftarrow "
    "rightarrow leftrightarrow longleftarrow longrightarrow longleftrightarrow uparrow downarrow "
    "updownarrow nearrow searrow swarrow nwarrow hookleftarrow hookrightarrow rightleftharpoons "
    "rightharpoonup leftharpoonup rightsquigarrow leadsto xleftarrow xrightarrow nrightarrow "
    /* Rarer symbols */
    "vargamma vardelta varlambda varxi varupsilon varpsi varomega gimel daleth eth mho finv game "
    "imageof coloneq coloneqq eqqcolon eqcolon lessgtr gtrless lesseqgtr gtreqless leqq geqq lneq "
    "gneq lneqq gneqq lll ggg nless ngtr lessapprox gtrapprox eqsim backsim thicksim thickapprox "
    "risingdotseq fallingdotseq circeq eqcirc bumpeq precsim succsim preccurlyeq succcurlyeq nprec "
    "nsucc subseteqq supseteqq nsupseteq sqsubset sqsupset nparallel nvdash vvdash smile frown "
    "bowtie join between pitchfork owns trianglelefteq trianglerighteq vartriangle triangledown "
    "blacktriangle blacktriangledown blacktriangleleft blacktriangleright vartriangleleft "
    "vartriangleright lhd rhd unlhd unrhd bigstar lozenge blacklozenge bigcirc circledast "
    "circledcirc circleddash circledr boxplus boxminus boxtimes boxdot dotplus centerdot intercal "
    "amalg smallsetminus divideontimes curlyvee curlywedge biguplus iiiint idotsint intop smallint "
    "clubsuit diamondsuit heartsuit spadesuit flat natural sharp maltese yen measuredangle "
    "sphericalangle backprime diagup diagdown degree dag ddag leftrightarrows rightleftarrows "
    "leftleftarrows rightrightarrows twoheadrightarrow twoheadleftarrow rightarrowtail "
    "leftarrowtail curvearrowleft curvearrowright circlearrowleft circlearrowright dashrightarrow "
    "dashleftarrow nleftarrow nleftrightarrow leftrightharpoons leftharpoondown rightharpoondown "
    "upharpoonright restriction multimap leftrightsquigarrow xleftrightarrow xmapsto xlongequal "
    "ulcorner urcorner llcorner lrcorner lgroup rgroup llbracket rrbracket biggm dotsi dotsm dotso "
    "ldotp cdotp iddots overleftrightarrow underleftarrow underrightarrow overparen underparen "
    "ddddot bcancel xcancel cancelto pod injlim projlim varliminf varlimsup argmin argmax sgn "
    "brace brack above eqalign displaylines shoveleft shoveright smash mathclap mathllap mathrlap "
    "mathinner mathnormal textup emph frak scr mit bold colorbox footnotesize kern mkern hskip "
    "mspace medspace thickspace negthinspace negmedspace negthickspace hfill displaymath set "
    /* Functions */
    "sin cos tan cot sec csc sinh cosh tanh coth arcsin arccos arctan exp log lim liminf limsup "
    "min max inf sup arg deg det dim gcd hom ker mod bmod pmod operatorname "
    /* Structure */
    "begin end frac dfrac tfrac cfrac genfrac over atop choose binom dbinom tbinom sqrt root left "
    "right middle big bigg bigl bigr bigm biggl biggr langle rangle lfloor rfloor lceil rceil "
    "lbrace rbrace lbrack rbrack vert lvert rvert backslash limits nolimits substack stackrel "
    "overset underset sideset matrix pmatrix cases array hline hdashline boxed fbox cancel bra ket "
    "braket tag notag nonumber label ref eqref mathop mathrel mathbin mathord mathopen mathclose "
    "mathpunct colon dots ldots cdots vdots ddots dotsc dotsb "
    /* Accents, fonts and spaces */
    "hat widehat tilde widetilde bar overline underline vec dot ddot dddot acute grave breve check "
    "mathring overbrace underbrace overrightarrow overleftarrow text textrm textbf textit texttt "
    "textsf textnormal textcolor color mbox hbox mathrm mathbf mathit mathsf mathtt mathcal mathbb "
    "mathfrak mathscr boldsymbol pmb cal bbb displaystyle textstyle scriptstyle scriptscriptstyle "
    "tiny scriptsize small normalsize large huge quad qquad enspace thinspace space hspace "
    "phantom hphantom vphantom mathstrut strut newline tex latex";

static bool is_unknown_name(struct slice text, size_t start)
{
    size_t size = 0;
    while (start + size < text.size && isalpha((unsigned char)text.data[start + size]))
        size++;
    return size > SHORT_NAME && !slice_is_among((struct slice){text.data + start, size}, COMMANDS);
}

bool tex_has_delimiter(struct slice text)
{
    static const char *const delimiters[] = {"$", "\\(", "\\[", "\\begin", "\\ref", "\\eqref"};
    return slice_contains_one_of(text, delimiters, COUNT_OF(delimiters));
}

bool tex_is_unknown_command(struct slice text, size_t at)
{
    if (text.data[at] != '\\' || !is_unknown_name(text, at + 1))
        return false;
    size_t run = 1;
    while (run <= at && text.data[at - run] == '\\')
        run++;
    return run % 2;
}

bool tex_is_static(struct slice text, bool is_escaped)
{
    for (size_t at = 0; at < text.size; at++)
        if (text.data[at] == '\\' &&
            (is_escaped ? is_unknown_name(text, at + 1) : tex_is_unknown_command(text, at)))
            return false;
    return true;
}

bool tex_may_be_in_html(struct slice html)
{
    static const char *const signs[] = {"\\", "&#9", "&#0", "&#x5", "&#x0", "&#X", "&bsol"};
    return slice_contains_one_of(html, signs, COUNT_OF(signs));
}
